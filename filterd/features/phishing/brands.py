"""The brands that phishing impersonates most, and the domains that may use them."""

import re

from filterd.features.phishing.domains import (
    get_owner_label,
    has_cheap_suffix,
    is_free_hosting,
    is_free_mail,
    parse_word_set,
)

# Each brand as one word, then the other domain names that it sends from, without their endings.
_BRAND_TABLE = """
    aarp; absa; acehardware; adobe adobesign echosign; aeon; airbnb; aldi; alibaba; aliexpress; amazon amazonaws aws;
    ameli; americanexpress aexp amex; amex aexp americanexpress; anz; apple itunes; att; auspost; avast;
    bancodobrasil bb; bankid; bankofamerica bofa; barclays; bbva; bestbuy; binance; bitpanda; bittrex; blockchain;
    bluehost; bnpparibas; bookingcom booking; bradesco; bybit; caixa; canadapost; capitalone; carrefour; chase jpmorgan;
    chronopost; citibank citi; citizensbank; coinbase; colissimo laposte; comcast xfinity; commbank cba; commerzbank;
    correios; correos; costco; cpanel; creditagricole; ctt; cvs; darty; decathlon; desjardins; detran; deutschebank db;
    dewalt; dhl deutschepost; discovercard discover; disney; dkb; docusign; dpd; dropbox; dyson; ebay; edeka; etsy;
    evri; exodus; facebook fb meta; fedex; fidelity; fnb; geeksquad bestbuy; geico; gls; gmail google; godaddy;
    google youtube; harborfreight; hmrc gov; homedepot; hsbc; hulu; huntington; icloud apple; ikea; inpost;
    instagram facebookmail; intuit quickbooks; ionos; irs; itau; jcb; kohls; kraken; kroger; kucoin; laposte; ledger;
    lidl; linkedin; livelo; lloyds lloydsbank; lowes; maersk; marriott; mastercard; mcafee; mercadolivre mercadolibre;
    mercadopago mercadolibre; mercari; metamask; microsoft azure office; mygov; namecheap; natwest; navyfederal;
    nedbank; netflix; norton gen lifelock; nubank; office365 microsoft office; onedrive microsoft; opensea;
    outlook microsoft; ovh ovhcloud; pancakeswap; paypal; pnc; postbank; posteitaliane poste; postnl; postnord;
    quickbooks intuit; rabobank; rakuten; receitafederal; regionsbank regions; revolut; rewe; ripple; robinhood;
    rossmann; roundcube; royalmail; sagawa; samsclub; santander; schwab; scotiabank; serasa; sfexpress;
    sharepoint microsoft; shein; shopify; singpost; smbc; sparkasse; spotify; standardbank; starbucks; statefarm;
    strato; stripe; suntrust truist; swisspost post; tdbank td; telekom; temu; tiktok; trezor; truist; trustwallet;
    uniswap; ups; usaa; usbank; usps; venmo; verizon; visa; volksbank; walgreens; walmart; webroot; wellsfargo wf;
    westpac; wetransfer; whatsapp facebookmail; xfinity comcast; yahoo; zelle zellepay; zimbra"""
_OWNER_LABELS = {names[0]: names for entry in _BRAND_TABLE.split(";") if (names := entry.split())}
_BRAND_PREFIXES = {brand[:length] for brand in _OWNER_LABELS for length in (1, 2)}

# How a message's text names the brands that lures borrow. Names that are ordinary words, or that stand in most
# footers, need a qualifier.
_BRANDS_IN_TEXT = """
    aarp; adobe document:adobe; adobe pdf:adobe; adobe sign:adobe; amazon; american express:americanexpress; amex;
    apple id:apple; apple support:apple; bank of america:bankofamerica; barclays; best buy:bestbuy; binance; bradesco;
    canada post:canadapost; capital one:capitalone; chase bank:chase; chase online:chase; chronopost; citibank;
    coinbase; colissimo; commerzbank; correios; correos; costco; dhl; docusign; docu sign:docusign; dpd; dropbox; ebay;
    fedex; geeksquad; geek squad:geeksquad; hmrc; hsbc; icloud; internal revenue:irs; itunes:apple; jpmorgan:chase;
    ledger live:ledger; livelo; lowes; maersk; mcafee; mercado pago:mercadopago; metamask; meta business:facebook;
    meta support:facebook; microsoft; navy federal:navyfederal; netflix; norton; office000:office365;
    office 000:office365; onedrive; one drive:onedrive; outlook web:outlook; paypal; postbank; postnl; postnord;
    quickbooks; receita federal:receitafederal; royal mail:royalmail; santander; sf express:sfexpress; sharepoint;
    sparkasse; spotify; trezor; trust wallet:trustwallet; usaa; usps; volksbank; walmart; wells fargo:wellsfargo;
    wetransfer; xfinity; zelle"""
BRAND_PHRASES = {entry.split(":")[0].strip(): entry.split(":")[-1].strip() for entry in _BRANDS_IN_TEXT.split(";")}

# What an organisation calls the part of it that writes to customers.
ROLE_WORDS = parse_word_set(
    """account accounts admin administrator alert alerts atendimento aviso banco bank billing center centre client
    cliente compte conta cuenta customer department dept desk docs document documents esign fax helpdesk hr invoice
    konto kundendienst kundenservice mailbox notice notification notifications payment payments payroll portal
    postmaster secure securite security seguranca seguridad server service services sicherheit soporte storage suporte
    support system team verification voicemail webmail"""
)
# Names of a site's own mail and IT staff.
IT_ROLE_WORDS = parse_word_set(
    "admin administrator cloud desk e email help helpdesk ict it mail mailbox server web webmail"
)
_FILLER_WORDS = ROLE_WORDS | parse_word_set(
    """and app br business capital card care co com credit de delivery drive express financial from gift global
    gutschein help id inc info internet live logistics mail member membership message nachricht net news no noreply
    office official online order package partner pay plus prime reply reward rewards shipping sign store survey thank
    the tracking uk union update us via von wallet web winner winners worldwide you your"""
)
_PHISHING_WORDS = parse_word_set(
    """account accounts alert alerts auth billing confirm login logon recover recovery secure security signin support
    update updates verification verify"""
)
_AFFIXES = re.compile(
    r"(?:bank|business|cards?|communications?|consumer|corp|emails?|express|group|health|inc|mail|mailer|music|my|net"
    r"|news|newsletter|online|photo|plus|ses|shop|store|travel|wireless){0,2}"
)
_MIN_ALIAS_LENGTH = 7  # a shorter alias with an affix, such as `gen` or `office`, is an ordinary word
# Hundreds of independent banks, each with a place name in its domain.
_REGIONAL_BRANDS = parse_word_set("sparkasse volksbank")
_DIGITS_TO_LETTERS = str.maketrans("01", "ol")


def find_brand(words: list[str]) -> tuple[str, bool]:
    """The first brand in a name's words, and whether the name says nothing else than that brand and a role."""
    for start, word in enumerate(words):
        if word[:2] in _BRAND_PREFIXES:
            for end in range(start + 1, start + 4):
                if (joined := "".join(words[start:end])) in _OWNER_LABELS:
                    return joined, _FILLER_WORDS.issuperset(words[:start] + words[end:])
    return "", False


def is_brand_domain(brand: str, domain: str) -> bool:
    """Brands send from many domains, such as `facebookmail.com`, so a name may have `_AFFIXES`."""
    owner = get_owner_label(domain)
    if is_free_mail(domain) or has_cheap_suffix(domain) or is_free_hosting(domain) or is_lookalike_domain(domain):
        return False
    if brand in _REGIONAL_BRANDS:
        return brand in owner and domain.endswith((".de", ".at"))
    compact = owner.replace("-", "")
    return compact in _OWNER_LABELS[brand] or any(
        all(map(_AFFIXES.fullmatch, compact.split(name, 1)))
        for name in _OWNER_LABELS[brand]
        if name in compact and (name == brand or len(name) >= _MIN_ALIAS_LENGTH)
    )


def is_brand(domain: str) -> bool:
    return get_owner_label(domain) in _OWNER_LABELS and not is_free_mail(domain)


def is_lookalike_domain(domain: str) -> bool:
    """Whether `domain` imitates another, such as `paypa1.com` or `secure-login.net`."""
    owner = get_owner_label(domain)
    if owner.isalpha():
        return False
    parts = owner.split("-")
    return not _PHISHING_WORDS.isdisjoint(parts) or any(
        part.translate(_DIGITS_TO_LETTERS) in _OWNER_LABELS for part in parts if not part.isalpha()
    )
