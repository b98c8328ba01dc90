"""The role of a mailbox, from its special-use attribute (RFC 6154) or its name."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from filterd.sources.mailboxes import Role


def _normalize_name(name: str) -> str:
    """Fold case, accents, punctuation and a trailing number: "Junk_E-Mail (2)" becomes "junk e mail"."""
    letters = (char for char in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(char))
    return re.sub(r"[\W_]+", " ", "".join(letters)).rstrip("0123456789 ").strip()


def _parse_names(text: str) -> frozenset[str]:
    return frozenset(map(_normalize_name, text.split(",")))


# The names that Outlook, Thunderbird, Apple Mail, Roundcube and the large providers create.
_SPAM_NAMES = _parse_names(
    """junk, spam, junk mail, junkmail, junk e-mail, junk email, junk messages, bulk mail, spam mail, spambox, phishing,
    junk-mail, spamverdacht, unerwünscht, unerwünschte e-mails, indésirables, indésirable, courrier indésirable,
    éléments indésirables, pourriel, pourriels, correo no deseado, no deseado, correo basura, correu brossa,
    posta indesiderata, indesiderata, indesiderati, lixo eletrônico, lixo electrónico, e-mail de lixo,
    correio não solicitado, ongewenst, ongewenste e-mail, ongewenste berichten, skräppost, skräp, søppelpost,
    uønsket, uønsket e-post, uønsket mail, uønsket post, roskaposti, roskapostit, wiadomości-śmieci, niechciane,
    nevyžádaná pošta, nevyžiadaná pošta, nevyžádaná, levélszemét, e-mail nedorit, neželena pošta, neželjena pošta,
    rämpspost, gereksiz, gereksiz e-posta, önemsiz e-posta, istenmeyen, thư rác, спам, нежелательная почта,
    небажана пошта, нежелана поща, ανεπιθύμητα, ανεπιθύμητη αλληλογραφία, דואר זבל, البريد العشوائي, 迷惑メール,
    垃圾邮件, 垃圾郵件, 스팸, 스팸함, 스팸메일함, 스팸편지함, 정크 메일,
    learn spam, learnspam, learn as spam, train spam, missed spam, is spam, report spam, confirmed spam, caughtspam"""
)
_CORRECTED_HAM_NAMES = _parse_names(
    """ham, not spam, notspam, no spam, nospam, non spam, nonspam, not junk, notjunk, nonjunk, kein spam, learn ham,
    learnham, learn as ham, train ham, false positive, false positives"""
)
_SENT_NAMES = _parse_names(
    """sent, sent mail, sentmail, sent items, sent messages, gesendet, gesendete, gesendete elemente, gesendete objekte,
    envoyés, éléments envoyés, messages envoyés, enviados, enviadas, elementos enviados, itens enviados, inviata,
    inviati, posta inviata, verzonden, verzonden items, skickat, skickade, sendt, sendt post, sendte elementer,
    lähetetyt, wysłane, elementy wysłane, odeslané, odeslaná pošta, elküldött, elküldött elemek, trimise,
    gönderilmiş öğeler, gönderilenler, отправленные, надіслані, απεσταλμένα, 送信済み, 送信済みアイテム, 送信済みトレイ,
    已发送, 已发送邮件, 寄件備份, 보낸편지함, 보낸 편지함"""
)
_SKIPPED_NAMES = _parse_names(
    """trash, bin, deleted, deleted items, deleted messages, recoverable items, expunged, papierkorb, gelöscht,
    gelöschte elemente, gelöschte objekte, corbeille, éléments supprimés, papelera, elementos eliminados, cestino,
    posta eliminata, lixeira, lixo, itens excluídos, itens eliminados, prullenbak, prullenmand, verwijderde items,
    papperskorg, papperskorgen, borttaget, papirkurv, slettet post, slettede elementer, roskakori, poistetut, kosz,
    elementy usunięte, koš, odstraněná pošta, kuka, törölt elemek, çöp kutusu, silinmiş öğeler, корзина, удаленные,
    кошик, видалені, διαγραμμένα, ゴミ箱, ごみ箱, 削除済みアイテム, 已删除,
    已删除邮件, 垃圾箱, 垃圾桶, 휴지통, 지운 편지함,
    drafts, draft, postponed, entwürfe, brouillons, borradores, bozze, rascunhos, concepten, utkast, kladder,
    luonnokset, robocze, kopie robocze, wersje robocze, koncepty, piszkozatok, taslaklar, черновики, чернетки,
    πρόχειρα, 下書き, 草稿, 草稿箱, 임시보관함, 임시 보관함, templates, vorlagen, modèles, outbox, unsent messages,
    postausgang, boîte d'envoi, notes, notizen, calendar, kalender, contacts, kontakte, tasks, journal, chat, chats,
    sync issues, rss feeds, quarantine, quarantäne, virus, infected items, virtual, filterd-reports"""
)
_INBOX_NAMES = _parse_names(
    """inbox, posteingang, boîte de réception, courrier entrant, recibidos, bandeja de entrada, posta in arrivo,
    caixa de entrada, postvak in, inkorg, odebrane, входящие, 受信トレイ, 收件箱"""
)
_SPAM_WORD = re.compile(r"spam|\bjunk\b|\bphish|спам")
_DATED_SUFFIX = re.compile(r" (?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|old|archive)$")
_SPECIAL_USES = {
    "junk": Role.SPAM,
    "sent": Role.SENT,
    "archive": Role.HAM,
    **dict.fromkeys(("trash", "drafts", "all", "flagged", "important"), Role.SKIPPED),
}
_ROLES = {
    **dict.fromkeys(_SKIPPED_NAMES, Role.SKIPPED),
    **dict.fromkeys(_SENT_NAMES, Role.SENT),
    **dict.fromkeys(_SPAM_NAMES, Role.SPAM),
    **dict.fromkeys(_CORRECTED_HAM_NAMES, Role.HAM),
}
# These accounts receive other people's spam.
_REPORT_ACCOUNTS = {
    **dict.fromkeys(("spam", "junk", "phishing", "spamtrap", "report spam", "learn spam"), Role.SPAM),
    **dict.fromkeys(("abuse", "quarantine", "virus"), Role.SKIPPED),
}


def get_role_by_name(name: str) -> Role | None:
    return _ROLES.get(_DATED_SUFFIX.sub("", _normalize_name(name)))


def is_inbox_name(name: str) -> bool:
    return _normalize_name(name) in _INBOX_NAMES


def is_ham_report_address(address: str) -> bool:
    """Whether `address` is like ham@ or notspam@, to which users forward false positives."""
    return _normalize_name(address.partition("@")[0]) in _CORRECTED_HAM_NAMES


def get_special_use_role(attributes: Iterable[str]) -> Role | None:
    return next(filter(None, (_SPECIAL_USES.get(name.lower().lstrip("\\")) for name in attributes)), None)


def get_mailbox_role(
    user: str, path: Sequence[str], special_uses: Mapping[str, Role | None] = frozendict(), delimiter: str = "/"
) -> Role:
    """Return the role of the mailbox whose name has the components `path`. `special_uses` is keyed by full name.

    A mailbox inherits its parent's role, and nothing below Trash is read. A name such as "Maybe spam" is ambiguous.
    """
    role = _REPORT_ACCOUNTS.get(_normalize_name(user.rpartition("/")[2].partition("@")[0]), Role.HAM)
    for depth, name in enumerate(path, 1):
        if role is Role.SKIPPED:
            break
        ambiguous = Role.SKIPPED if _SPAM_WORD.search(_normalize_name(name)) else None
        role = special_uses.get(delimiter.join(path[:depth])) or get_role_by_name(name) or ambiguous or role
    return role


def get_label_role(labels: Sequence[str]) -> Role:
    """Return the role of a message with these Gmail labels."""
    roles = set(map(get_role_by_name, labels))
    if Role.SPAM in roles:
        return Role.SPAM
    return Role.SKIPPED if Role.SKIPPED in roles else Role.SENT if Role.SENT in roles else Role.HAM
