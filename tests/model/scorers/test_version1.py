from filterd.model.scorers.version1 import Version1Scorer
from testkit.mixed_mail import parse_sample
from testkit.samples import build_message


class EchoScorer:
    def score_message(self, message, indicators):
        return message, indicators


def convert_features(raw):
    return Version1Scorer(EchoScorer()).score_message(*parse_sample(raw))


def test_lures_are_flags_from_word_lists_and_list_posts_have_none():
    assert convert_features(build_message("An urgent mailbox note."))[1]["LURE_ACCOUNT"] == 1
    raw = build_message("Verify your account, or it will be suspended.", list_post="<mailto:a@example.org>")
    assert "LURE_ACCOUNT" in parse_sample(raw)[1]
    assert "LURE_ACCOUNT" not in convert_features(raw)[1]


def test_exchange_online_routing_is_the_external_hop():
    internal_hop = b"Received: from a.prod.outlook.com (2603:10b6::1) by b.prod.outlook.com with HTTPS; date\r\n"
    raw = internal_hop + build_message(received="from mail.example.org (mail.example.org [203.0.113.9]) by mx.example")
    assert parse_sample(raw)[0].client.address == "203.0.113.9"
    assert convert_features(raw)[0].client.address == "2603:10b6::1"
