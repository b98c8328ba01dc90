import base64
import random
import re
import string

import pytest
import re2
from hypothesis import given
from hypothesis import strategies as st

from filterd.common.errors import FilterdError
from filterd.features.meta_rules import MetaRule
from filterd.features.patterns import PatternSet
from filterd.features.rules import Rule, RuleError, RuleSet
from filterd.model.scan import scan_message
from filterd.training.algorithms import ALGORITHMS
from filterd.training.examples import LabelledMessage
from filterd.training.rules import read_rules
from testkit.mixed_mail import build_mixed_message, parse_sample, train_model
from testkit.programs import ROOT
from testkit.samples import build_message

HTML = "text/html; charset=utf-8"
EXAMPLE = ROOT / "deploy/rules/example.yaml"


def has_hit(raw, **rule):
    return "R" in RuleSet({"R": Rule(**rule)}).find_hits(*parse_sample(raw))


@pytest.fixture
def rules_file(tmp_path):
    def write(content):
        (tmp_path / "rules.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "rules.yaml"

    return write


@pytest.mark.parametrize(
    ("rule", "hit", "miss"),
    [
        (
            {"header": "Subject", "pattern": "^win"},
            build_message(subject="=?utf-8?b?V0lOTkVS?="),
            build_message("winner"),
        ),
        ({"header": "subject:", "pattern": "(?-i)WIN"}, build_message(subject="WIN"), build_message(subject="win")),
        (
            {"header": "Subject", "pattern": "spam"},
            build_message(subject="on spam"),
            build_message(subject="[SPAM] Hello"),
        ),
        ({"header": "Reply-To"}, build_message(reply_to="a@example.org"), build_message()),
        (
            {"header": "Received", "pattern": r"dsl\.example"},
            build_message(received="from pc (dsl.example.net [203.0.113.9]) by mx.example.com"),
            build_message(received="from pc (mx.example.net [203.0.113.9]) by dsl.example.com"),
        ),
        (
            {"body": "free money"},
            build_message("<b>FREE</b>\n mo<i></i>ney", HTML),
            build_message("<a title='free money'>", HTML),
        ),
        ({"body": "free money"}, build_message(subject="Free money"), build_message("money", subject="free")),
        ({"body": r"\bviagra\b"}, build_message("Buy v1agr@ now"), build_message("Niagara")),
        ({"body": "v1agr@"}, build_message("Buy v1agr@ now"), build_message("viagra")),
        ({"body": "скидка"}, build_message("Большая СКИДКА"), build_message("sale")),
        ({"body": "für größe"}, build_message("Für Größe"), build_message("for size")),
        ({"body": "gr[öe]ß?e’s [а-я]+"}, build_message(subject="Größe’s цена"), build_message("grae's цена")),
        (
            {"raw_body": "<font color"},
            build_message(base64.b64encode(b"<font color=red>x").decode(), HTML, content_transfer_encoding="base64"),
            build_message("font color", HTML, subject="<font color"),
        ),
        ({"raw_body": "^> "}, build_message("Hello\n> quoted"), build_message("a > b")),
        ({"uri": r"\.biz/$"}, build_message("<a href='http://a.biz/'>x</a>", HTML), build_message("a.biz/")),
        ({"uri": "/login/"}, build_message("See http://example.org/login/x"), build_message("/login/")),
        ({"meta": "RISKY_ATTACHMENT"}, build_message("x", "application/x; name=a.exe"), build_message()),
    ],
)
def test_each_kind_reads_its_own_part(rule, hit, miss):
    assert has_hit(hit, **rule)
    assert not has_hit(miss, **rule)


@given(st.sets(st.sampled_from("ABC")))
def test_meta_expressions(names):
    a, b, c = (name in names for name in "ABC")
    for expression, expected in {
        "A and not (B or C)": a and not (b or c),
        "a && !(b\n || c)": a and not (b or c),
        "A OR B AND C": a or (b and c),
        "(A + !B + C) >= 2": a + (not b) + c >= 2,
        "A != B": a != b,
    }.items():
        assert bool(MetaRule(expression).evaluate(names)) == expected


@given(st.text("AB ()!&|+>=2.,'[]-\0notandr_", max_size=12) | st.sampled_from(["(" * 400, "!" * 900 + "A", "A+" * 400]))
def test_any_meta_expression_is_understood_or_refused(expression):
    try:
        meta = MetaRule(expression)
    except ValueError:
        return
    assert isinstance(meta.evaluate({"A"}), int)


PIECES = ["abc", "ABCD", "bca", "é", "ЯЯЯ", "kkk", ".", ".*", "|", "(abc|b)?", "^", "$", r"\b", "[a-c]+", "(?-i:Abc)"]


@given(
    st.lists(st.lists(st.sampled_from(PIECES), max_size=4).map("".join), min_size=1, max_size=5),
    st.lists(st.sampled_from(["abc", "Abcd", "A", "É", "яяЯ", "KKK", " ", "\n"])).map("".join),
)
def test_the_prefilter_loses_no_match(patterns, text):
    named = {str(number): pattern for number, pattern in enumerate(patterns)}
    expected = {name for name, pattern in named.items() if re2.search(f"(?im){pattern}", text)}
    assert set(PatternSet(named).find_matches(text.encode())) == expected


def test_catastrophic_backtracking_pattern_terminates():
    assert not has_hit(build_message("a" * 30_000 + "!"), raw_body="^(a+)+$")


def test_a_file_reads_the_same_however_it_was_saved(rules_file):
    clean = EXAMPLE.read_text()
    variant = re.sub(r"(?m)^( *)(\w+):", lambda key: f"\n{key[1]}{key[2].swapcase()}:", clean).replace("\n", "  \r\n")
    assert read_rules(rules_file(variant.encode("utf-8-sig"))).to_json() == read_rules(EXAMPLE).to_json()


def test_example_rules_match_phishing():
    rules = read_rules(EXAMPLE)
    phishing = build_message("Verify your account at http://bit.ly/x", subject="Re: your parcel")
    assert {name for name in rules.extract_indicators(parse_sample(phishing)[0]) if name.startswith("rule:")} == {
        "rule:ACCOUNT_THREAT",
        "rule:LINK_SHORTENED",
        "rule:FAKE_REPLY",
        "rule:LOOKS_LIKE_PHISHING",
    }


def test_the_manual_quotes_the_example_file():
    (snippet,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/rules.md").read_text(), re.DOTALL)
    assert set(snippet.splitlines()) <= set(EXAMPLE.read_text().splitlines())


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ("{body: '(free'}", "missing )"),
        ("{body: 'a(?!b)'}", "no look-around"),
        (r"{body: '(a)\1'}", "back-references"),
        ("{body: 'a.{0,500}b'}", "can be slow"),
        ("{body: '((a.){30}b){30}'}", "can be slow"),
        (r'{body: "\bfree"}', "single quotes"),
        ("{body: /free/i}", "without /slashes/"),
        ("{body: ''}", "empty"),
        ("{body: a, uri: b}", "exactly one of"),
        ("{body: a, score: 5}", "unknown key `score`"),
        ("{rawbody: a}", "raw_body"),
        ("{body: a, pattern: b}", "goes with `header`"),
        ("{header: X-Spam-Flag, pattern: YES}", "does not read the header"),
        ("{meta: FIRTS}", "did you mean `FIRST`"),
        ("{meta: FIRST and SECOND}", "depends on itself"),
        ("{meta: FIRST and}", "cannot read"),
        ("{meta: open('x')}", "cannot read"),
    ],
)
def test_errors_name_the_file_the_line_and_the_cause(rules_file, rule, problem):
    path = rules_file(f"rules:\n  FIRST: {{body: a}}\n  second: {rule}\n")
    with pytest.raises(FilterdError) as error:
        read_rules(path)
    assert str(error.value).startswith(f"{path}:3: rules.SECOND: ")
    assert problem in str(error.value)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-8-sig"])
@pytest.mark.parametrize("indent", ["  ", "\xa0\xa0"])
def test_a_meta_error_names_its_line_however_the_file_was_saved(rules_file, encoding, indent):
    indent = "  " if encoding == "latin-1" else indent
    path = rules_file(f"# für\rrules:\r{indent}FIRST: {{meta: NOPE}}\r".encode(encoding))
    with pytest.raises(FilterdError, match=r":3: rules\.FIRST: there is no rule NOPE"):
        read_rules(path)


@pytest.mark.parametrize(
    ("name", "problem"), [("first", "line 2"), ("a b", "no rule name"), ("HIDDEN_TEXT", "own tests")]
)
def test_bad_names(rules_file, name, problem):
    with pytest.raises(FilterdError, match=f":3: .*{problem}"):
        read_rules(rules_file(f"rules:\n  FIRST: {{body: a}}\n  {name}: {{body: b}}\n"))


def test_a_thousand_rules_work_and_a_far_larger_set_is_refused():
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=12)) for _ in range(1000)]
    rules = RuleSet({f"R{number}": Rule(body=rf"\b{word}\b") for number, word in enumerate(words)})
    assert rules.find_hits(*parse_sample(build_message(f"{words[7]} {words[900]}"))) == {"R7", "R900"}
    with pytest.raises(RuleError, match="keep fewer"):
        RuleSet({f"R{number}": Rule(body="a.{0,99}b") for number in range(200)})


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_rules_are_weighted_by_training_and_stored_in_the_model(algorithm, rules_file):
    def mail(number, is_spam):
        # Only the order of the two ends tells the classes apart, and they are too far apart for any n-gram.
        ends = ("alpha", "omega") if is_spam else ("omega", "alpha")
        return build_mixed_message(number, is_spam, lean=0.5, extra=" so then {} so then {} so then".format(*ends))

    path = rules_file(
        "rules:\n  __ORDER: {body: 'alpha.*omega'}\n  ORDER: {meta: __ORDER}\n  BACK: {meta: not ORDER}\n"
    )
    examples = [LabelledMessage(f"{n} {label}", mail(n, label), label) for n in range(150) for label in (False, True)]
    model = train_model(algorithm, examples, rules=str(path), trees=40)
    scorer = model.scorer
    path.unlink()
    assert scan_message(mail(500, True), model).tests == ("ORDER",)
    assert scan_message(mail(500, False), model).tests == ("BACK",)
    for number in range(500, 510):
        ham, spam = parse_sample(mail(number, False)), parse_sample(mail(number, True))
        assert scorer.score_message(*ham)[0] < 0 < scorer.score_message(*spam)[0]
    for sample, names in ((ham, {"BACK", "ORDER (absent)"}), (spam, {"ORDER", "BACK (absent)"})):
        contributions = scorer.compute_contributions(*sample)
        assert sum(item.value for item in contributions) == pytest.approx(scorer.score_message(*sample)[0], abs=1e-3)
        assert {item.name for item in contributions if item.kind == "rule"} <= names
    assert any(item.kind == "rule" for sample in (ham, spam) for item in scorer.compute_contributions(*sample))
