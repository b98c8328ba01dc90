"""Classification of host names: their owner, and whether they are free or cheap to obtain."""

import re
from functools import lru_cache


def parse_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def get_owner_label(domain: str) -> str:
    """`example` for the registrable domains `example.com` and `example.co.uk`."""
    return domain.partition(".")[0]


_FREE_MAIL_OWNERS = parse_word_set("aol gmail gmx googlemail hotmail live outlook protonmail yahoo yandex ymail")
_FREE_MAIL = parse_word_set(
    """126.com 163.com accountant.com bk.ru bol.com.br consultant.com daum.net email.com financier.com foxmail.com
    freenet.de icloud.com inbox.lv inbox.ru laposte.net libero.it list.ru mail.com mail.ru me.com msn.com naver.com
    netscape.net pm.me post.com proton.me qq.com rambler.ru rediffmail.com rocketmail.com seznam.cz sina.com tuta.io
    tutanota.com ukr.net usa.com web.de wp.pl zoho.com zohomail.com"""
)
# Cheap or free to register, and prominent in abuse reports for years.
_CHEAP_SUFFIXES = parse_word_set(
    """accountant autos bar beauty best bid biz.id biz.ua boats bond buzz cam cf cfd click club co.ua cricket cyou date
    download faith fun ga gdn gq hair homes icu lat life live loan lol makeup men ml mom monster motorcycles my.id
    online party pics pw quest racing rest review ru.com sa.com sbs shop site skin space stream su tk top trade uno vip
    web.id website win work xyz yachts za.com"""
)
_SHORTENERS = parse_word_set(
    """bit.do bit.ly bitly.ws buff.ly clck.ru cutt.ly cutt.us goo.gl goo.su han.gl hotm.art is.gd kutt.it linktr.ee
    lnkd.in me-qr.com n9.cl ouo.io ow.ly pxlme.me q-r.to qr-codes.io qrco.de qrs.ly rb.gy rebrand.ly reurl.cc s.id
    short.gy shorter.me shorturl.asia shorturl.at snip.ly surl.li t.co t.ly tiny.cc tiny.one tinyurl.com tr.ee u.to
    urlz.fr v.gd vk.cc x.gd"""
)
# Where a stranger can put up a page in minutes, under a name that filters and readers trust.
_FREE_HOSTING_DOMAINS = parse_word_set(
    """000webhostapp.com 4everland.app amplifyapp.com appdomain.cloud appspot.com azureedge.net azurefd.net
    azurewebsites.net backblazeb2.com blob.core.windows.net blogspot.com cloudflare-ipfs.com cloudfunctions.net
    contabostorage.com csb.app ddns.net digitaloceanspaces.com duckdns.org dweb.link dynv6.net filesusr.com
    firebaseapp.com firebasestorage.googleapis.com fleek.co framer.app gamma.app glitch.me godaddysites.com
    herokuapp.com hopto.org infura-ipfs.io ipfs.io jimdofree.com jimdosite.com linodeobjects.com my.canva.site myftp.org
    myportfolio.com myqcloud.com mystrikingly.com netlify.app nftstorage.link ngrok-free.app ngrok.io notion.site on.aws
    onrender.com pages.dev r2.dev railway.app repl.co replit.app replit.dev run.app script.google.com secureserver.net
    serveirc.com servequake.com sites.google.com square.site storage.cloud.google.com storage.googleapis.com surge.sh
    systeme.io sytes.net telegra.ph translate.goog trycloudflare.com vercel.app w3s.link wasabisys.com web.app
    web.core.windows.net webflow.io weebly.com weeblysite.com wixsite.com wixstudio.com workers.dev yolasite.com
    zapto.org"""
)
_AWS_HOST = re.compile(r"(?:^|\.)(?:s3[\w.-]*|compute(?:-1)?)\.amazonaws\.com$")
# Free form builders, which collect passwords as readily as survey answers.
_FORM_HOST = re.compile(
    r"(?:docs\.google\.com/(?:forms|drawings|presentation)|forms\.(?:gle|office\.com|yandex\.\w+)/"
    r"|(?:[\w-]+\.)*(?:123formbuilder|formstack|jotform|typeform|wufoo)\.com/|tally\.so/)"
)
_WELL_KNOWN_OWNERS = parse_word_set(
    """aka amazon apple atlassian calendly facebook github gitlab google instagram linkedin microsoft microsoftonline
    office paypal slack stripe twitter wikipedia x youtu youtube zendesk zoom"""
)
# Mail services count clicks, and gateways check links, by leading every link through their own hosts.
_REDIRECTORS = parse_word_set(
    """acemlna activehosted aweber awstrack beehiiv braze brevo cisco cmail constantcontact convertkit-mail createsend
    cudasvc customeriomail doubleclick eloqua emltrk en exacttarget exct getresponse govdelivery hs-sales-engage
    hubspotemail hubspotlinks intercom-clicks intercom-mail klaviyo klclick list-manage mailchi mailgun mailjet
    mandrillapp mimecast mimecastprotect mjt mlsend outlook pardot postmarkapp proofpoint pstmrk rs sendgrid sendibm
    sendibt sophos sparkpostmail spgo substack symantec trendmicro urldefense"""
)
_REDIRECTING_NAME = re.compile(
    r"(?:[a-z]|[\w-]*(?:click|link|track|mail|news)[\w-]*|cl[ck]?|cts|e[lm]|go|ln?k|ls|redir\w*|tr[ck]?|url)\d*\."
)
# Pairs of letters that words and names rarely have in any language that uses these letters.
_RARE_BIGRAM = re.compile(
    r"(?=q[^uai\W\d]|[bcdfghjkmpqvwz]x|x[bdgjkqrvwz]|[bfghjkmpqvwx][qz]|cq|[cfghqvwxz]j|j[bcfghmpqrtvwxyz]|v[bfghkmpw]"
    r"|[bcfgjkpw]v|w[cgp]|f[bdkpw]|[cg][fpw]|z[fgpr]|[a-z]\d+[a-z])"
)
_MIN_RANDOM_LENGTH = 7
_NAME_CONTINUATION = re.compile(r"[-.]?\w")
_MAX_OCCURRENCES = 50


def contains_name(text: str, name: str) -> bool:
    """Whether `text` has the whole address or domain `name`. A domain also matches as the parent of a host."""
    start = text.find(name) if name else -1
    for _ in range(_MAX_OCCURRENCES):
        if start < 0:
            break
        before = text[start - 1 : start]
        is_prefixed = before.isalnum() or before in (("-", "_", ".", "+") if "@" in name else ("-", "_"))
        if not is_prefixed and not _NAME_CONTINUATION.match(text, start + len(name)):
            return True
        start = text.find(name, start + 1)
    return False


def is_free_mail(domain: str) -> bool:
    return domain in _FREE_MAIL or get_owner_label(domain) in _FREE_MAIL_OWNERS


def has_cheap_suffix(domain: str) -> bool:
    return domain.partition(".")[2] in _CHEAP_SUFFIXES or domain.rpartition(".")[2] in _CHEAP_SUFFIXES


def is_shortener(domain: str) -> bool:
    return domain in _SHORTENERS


def is_free_hosting(host: str) -> bool:
    labels = host.split(".")[-4:]
    parents = (".".join(labels[index:]) for index in range(len(labels) - 1))
    return not _FREE_HOSTING_DOMAINS.isdisjoint(parents) or _AWS_HOST.search(host) is not None


def is_form_host(host: str, path: str) -> bool:
    return _FORM_HOST.match(host + path[:20]) is not None


def is_well_known(domain: str) -> bool:
    return get_owner_label(domain) in _WELL_KNOWN_OWNERS and not has_cheap_suffix(domain)


def has_same_owner(domain: str, other: str) -> bool:
    """Equal, or one firm's names in two countries."""
    if domain == other or get_owner_label(domain) != get_owner_label(other):
        return domain == other
    national = "." in (domain[-3:-2], other[-3:-2])
    return national and not any(has_cheap_suffix(name) or is_free_hosting(name) for name in (domain, other))


def is_mailing_service(domain: str) -> bool:
    return get_owner_label(domain).rstrip("0123456789") in _REDIRECTORS


def is_redirector(host: str, domain: str) -> bool:
    return is_mailing_service(domain) or (host != domain and _REDIRECTING_NAME.match(host) is not None)


@lru_cache(maxsize=4096)
def is_random_label(label: str) -> bool:
    """Whether `label` looks generated, such as `kbwkmnpewqf` or `7egk3fz8jq`."""
    if len(label) < _MIN_RANDOM_LENGTH or label.startswith("xn--"):
        return False
    return len(_RARE_BIGRAM.findall(label)) >= max(2, len(label) / 6)
