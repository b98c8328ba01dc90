"""Features as models of feature version 1 were trained on them: flags, lures from word lists, no attachment text."""

import string
from collections import Counter
from dataclasses import replace

from filterd.features.indicators import Indicators, extract_indicators
from filterd.features.phishing.domains import is_free_mail
from filterd.mail.headers.received import find_external_hop
from filterd.mail.message import Message
from filterd.model.scorers.protocol import Contribution, Scorer, ScoreResult

_LURE_WORDS = {
    "LURE_ACCOUNT": """blocked deactivated deactivation disabled expire expired expires expiry immediately locked
        mailbox quota reactivate restricted revalidate suspend suspended suspension terminated termination unauthorized
        unusual urgent validate verify wallet gesperrt sperrung verifizieren dringend bloque suspendu desactive
        bloqueada bloqueado bloqueio suspensa suspendida desbloqueie regularize urgente sospeso bloccato geblokkeerd""",
    "LURE_PRIZE": """airdrop casino chosen claim congrats congratulations jackpot lottery lucky prize reward selected
        spins unclaimed winner winners winning winnings won ausgewahlt gewinnen gewinner gewonnen gluckwunsch
        gratulieren felicitations gagnant gagne gagner selectionne felicidades ganador ganado premio ganhou parabens
        resgate resgatar congratulazioni vinto gefeliciteerd geselecteerd""",
    "LURE_FORTUNE": """atm barrister beneficiary compensation confidentiality consignment deceased diplomat donation
        fund funds inheritance kin million modalities mrs proposal sum usd widow begunstigter erbschaft millionen spende
        heritage herencia heranca""",
    "LURE_PILLS": """ambien cialis erectile erection erections levitra meds penis pharmacy phentermine pills tramadol
        valium viagra vicodin xanax potenz""",
    "LURE_DATING": """babes dating girls hookup horny milf naked nude porn pussy sex sexy singles slut sluts xxx geile
        nackte celibataires rencontres""",
    "LURE_EXTORTION": """bitcoin bitcoins btc hacked hacker malware masturbate masturbating masturbation pervert spyware
        trojan webcam""",
}
_LURES_BY_WORD = {word.encode(): name for name, words in _LURE_WORDS.items() for word in words.split()}
_LETTER_LURES = ("LURE_FORTUNE", "LURE_EXTORTION")  # these need three words and at most three links
_LETTERS_ONLY = bytes(byte if chr(byte) in string.ascii_lowercase else ord(" ") for byte in range(256))
_TEXT_BYTES = 1200
_EXCHANGE_ONLINE_HOST = ".outlook.com"
# Version 1 omitted these where version 2 lowers their strength.
_WEAKENED_PREFIXES = ("LINK_", "BRAND_", "REPLY_TO_", "TO_NOBODY", "GREETS_", "SUBJECT_SHOUTS", "SUBJECT_HAS_")


class Version1Scorer:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    def score_message(self, message: Message, indicators: Indicators) -> ScoreResult:
        return self._scorer.score_message(*_convert_features(message, indicators))

    def compute_contributions(self, message: Message, indicators: Indicators) -> list[Contribution]:
        return self._scorer.compute_contributions(*_convert_features(message, indicators))


def _convert_features(message: Message, indicators: Indicators) -> tuple[Message, Indicators]:
    if message.attachment_text or message.attachment_links:
        message = replace(message, attachment_text="", attachment_links=[], view_buckets=None)
    received = message.trace.received
    if received and _EXCHANGE_ONLINE_HOST in received[0].lower():
        # Version 1 took Exchange Online's internal routing for the external hop.
        client, earlier_hops = find_external_hop(received, skips_internal_hops=False)
        message = replace(message, client=client, earlier_hops=earlier_hops, view_buckets=None)
        indicators = indicators | extract_indicators(message)
    return message, _convert_indicators(message, indicators)


def _convert_indicators(message: Message, indicators: Indicators) -> Indicators:
    converted = {
        name: value
        for name, value in indicators.items()
        if value and not (name.startswith(_WEAKENED_PREFIXES) and value < 1)
        if not name.startswith("LURE_") or name == "LURE_DISGUISED"
    }
    if "list-post" in message.headers or (indicators.get("IS_REPLY") and ":" in message.subject[:5]):
        return converted
    text = f"{message.author.name} {message.subject} ".lower().encode() + message.folded[:_TEXT_BYTES]
    words = _LURES_BY_WORD.keys() & text.translate(_LETTERS_ONLY).split()
    lures = [
        name
        for name, count in Counter(map(_LURES_BY_WORD.__getitem__, words)).items()
        if (count >= 3 >= len(message.links) if name in _LETTER_LURES else count >= 2)
    ]
    if lures:
        converted |= dict.fromkeys(lures, 1)
        converted["LURE_FROM_FREE_MAIL"] = lures != ["LURE_PRIZE"] and is_free_mail(message.sender_domain)
        converted["LURE_LEADS_ELSEWHERE"] = converted.get("LINKS_UNRELATED", 0)
        converted["LURE_INSISTENT"] = "LURE_FORTUNE" in lures and len(words) >= 5 and not message.links
    return converted
