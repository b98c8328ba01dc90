"""The starter model's points for each indicator. A total of 5 tags a message.

The points are set from which legitimate senders show an indicator, and are not fitted: no public corpus has enough
kinds of recent mail. Within a group, each further indicator counts `DECAY` times as much as the one before.
"""

from filterd.model.scorers.signals import SIGNAL_WEIGHTS

DECAY = 0.5

_SENDER = {
    "FROM_MALFORMED": 4.2,
    "BRAND_IMPERSONATED": 4.2,
    "NAME_POSES_AS_RECIPIENT": 3.2,
    "FROM_NO_DOMAIN": 3.0,
    "NAME_DISGUISED": 3.0,
    "FROM_RANDOM_DOMAIN": 2.8,
    "BRAND_LINKS_ASTRAY": 2.6,
    "FROM_BAIT_DOMAIN": 2.6,
    "NAME_POSES_AS_IT": 2.6,
    "FROM_CHEAP_DOMAIN": 2.0,
    "ROLE_AT_FREE_MAIL": 2.2,
    "FROM_RANDOM_HOST": 2.0,
    "CONTACT_AT_FREE_MAIL": 2.0,
    "REPLY_TO_FREE_MAIL": 1.6,
    "BRAND_NAMED": 1.6,
    "NAME_OTHER_DOMAIN": 1.6,
    "FROM_UNQUOTED_COMMA": 1.6,
    "NAME_DECORATED": 1.4,
    "REPLY_TO_THROWAWAY": 1.4,
    "ROLE_AT_OTHER_DOMAIN": 1.0,
    "REPLY_TO_ELSEWHERE": 0.4,
}
_LINKS = {
    "LINK_MISMATCH": 4.0,
    "LINK_FILLS_IN_ADDRESS": 4.2,
    "LINK_OBSCURED": 3.0,
    "PASSWORD_FORM": 3.0,
    "LINK_NUMERIC": 2.8,
    "LINK_BAIT_DOMAIN": 2.6,
    "LINK_OPEN_HOST": 2.4,
    "LINK_THROWAWAY": 2.3,
    "LINK_COMPROMISED_SITE": 2.2,
    "LINK_SHORTENED": 2.0,
    "LINK_HAS_RECIPIENT": 2.0,
    "LINK_OPEN_REDIRECT": 1.6,
    "QR_CODE_LINK": 1.4,
    "LINK_HOSTED_FORM": 1.1,
    "LINKS_UNRELATED": 1.1,
    "LINK_LABEL_REDIRECTED": 0.2,
}
_LURES = {
    "LURE_FORTUNE": 4.6,
    "LURE_EXTORTION": 4.6,
    "LURE_SALES_PITCH": 4.6,
    "LURE_PILLS": 4.0,
    "LURE_LOAN": 3.8,
    "LURE_INCOME": 3.8,
    "LURE_CALLBACK": 3.6,
    "LURE_MAILBOX": 3.6,
    "LURE_FAVOR": 3.6,
    "LURE_DATING": 3.6,
    "LURE_GAMBLING": 3.6,
    "LURE_COUNTERFEIT": 3.6,
    "LURE_HEALTH": 3.4,
    "LURE_CRYPTO": 3.2,
    "LURE_PRIZE": 3.0,
    "LURE_GADGET": 2.6,
    "LURE_ACCOUNT": 2.4,
    "BILL_AS_PICTURE": 2.4,
    "LURE_PARCEL": 2.4,
    "LURE_DOCUMENT": 2.4,
}
_LURE_CONTEXT = {
    "BITCOIN_ADDRESS": 3.0,
    "LURE_LEADS_ELSEWHERE": 2.8,
    "LURE_IN_ATTACHMENT": 3.0,
    "LURE_NAMES_BRAND": 2.4,
    "LURE_FROM_FREE_MAIL": 2.0,
    "LURE_ASKS_FOR_PASSWORD": 1.8,
    "LURE_INSISTENT": 1.2,
}
_EVASION = {
    "LURE_DISGUISED": 4.0,
    "SUBJECT_DISGUISED": 3.0,
    "TEXT_DISGUISED": 2.6,
    "ONLY_PICTURES": 2.6,
    "HEADER_REPEATED": 2.6,
    "SPLIT_WORDS": 2.0,
    "LIMIT_REACHED": 2.0,
    "HIDDEN_TEXT": 2.0,
    "ONLY_LINK": 1.3,
    "MADE_UP_TAGS": 1.2,
}
_ADDRESSING = {
    "SUBJECT_HAS_RECIPIENT": 1.4,
    "GREETS_ADDRESS": 1.4,
    "SUBJECT_HAS_TIMESTAMP": 1.1,
    "GREETS_NOBODY": 0.8,
    "TO_NOBODY": 0.7,
    "SUBJECT_SHOUTS": 0.8,
    "REPLY_TO_NOTHING": 0.8,
    "TO_SENDER": 0.6,
}
_FORMAT = {
    "DATE_MALFORMED": 1.3,
    "HIGH_PRIORITY": 0.8,
    "MESSAGE_ID_MALFORMED": 0.8,
    "HELO_NO_DOMAIN": 0.8,
    "BASE64_BROKEN": 0.7,
    "CLIENT_UNNAMED": 0.7,
}
_ATTACHMENTS = {
    "RISKY_ATTACHMENT": 7.0,
    "ATTACHMENT_PASSWORD_FORM": 5.5,
    "ATTACHMENT_MACRO": 4.5,
    "ATTACHMENT_TYPE_MISMATCH": 3.0,
    "WEB_PAGE_ATTACHED": 2.8,
    "ATTACHMENT_SCRIPT": 2.8,
    "ARCHIVE_ENCRYPTED": 2.2,
    "ATTACHMENT_UNREADABLE": 0.8,
}
# Mailing lists and forwarders make all three fail together.
_AUTHENTICATION = {"DMARC_FAILED": 3.0, "SPF_FAILED": 1.4, "DKIM_FAILED": 0.6}

GROUPS = [_SENDER, _LINKS, _LURES, _LURE_CONTEXT, _EVASION, _ADDRESSING, _FORMAT, _ATTACHMENTS, _AUTHENTICATION]
GROUPS += [
    {"SENDER_VERIFIED": -1.2, "SENDER_CONSISTENT": -0.8},
    *({name: weight} for name, weight in SIGNAL_WEIGHTS.items()),
]
