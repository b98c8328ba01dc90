"""The selector engine, against turbohtml's on generated documents and selectors."""

import turbohtml
from hypothesis import given, settings
from hypothesis import strategies as st

from filterd.mail.findings import create_findings
from filterd.mail.html.reader import HtmlReader

NAMES = st.sampled_from(["div", "section", "span"])
ATTRIBUTES = st.sampled_from(["", " class=a", " class='a b'", " class=B", " id=c", " title='x-y z'", " lang=en-GB"])
TREES = st.recursive(
    st.just([]), lambda trees: st.lists(st.tuples(NAMES, ATTRIBUTES, trees), max_size=4), max_leaves=10
)
FILTERS = """.a .b .B #c [title] [title~=z] [title|=x] [title^='x-'] [title$=Z] [title$="Z"i] [class*=b]
[id=c] :lang(en) :first-child :last-child :only-child :first-of-type :last-of-type :only-of-type
:nth-child(odd) :nth-child(-n+2) :nth-last-child(2) :nth-of-type(2n) :nth-last-of-type(3n-1) :hover""".split()  # noqa: SIM905


def join_selectors(compounds):
    combinators = st.sampled_from([" ", ">", " + ", "~"])
    return st.one_of(compounds, st.tuples(compounds, combinators, compounds).map("".join))


def nest_selectors(selectors):
    functions = st.sampled_from([":is({})", ":not({})", ":where({}, #c)"])
    return join_selectors(st.one_of(selectors, st.builds(str.format, functions, selectors)))


COMPOUNDS = st.tuples(st.one_of(NAMES, st.just("*")), st.sampled_from(["", "", *FILTERS])).map("".join)
RELATIVE = st.builds("*:has({}{})".format, st.sampled_from(["", ">", "+ ", "~"]), join_selectors(COMPOUNDS))
SELECTORS = st.recursive(st.one_of(COMPOUNDS, RELATIVE), nest_selectors, max_leaves=4)


def render_tree(tree, path):
    """Each element starts with a word that is unique to it."""
    return "".join(
        f"<{name}{attributes} data-word={path}{index}> {path}{index} {render_tree(children, f'{path}{index}')}</{name}>"
        for index, (name, attributes, children) in enumerate(tree)
    )


@settings(max_examples=100)
@given(TREES, SELECTORS)
def test_a_selector_matches_the_same_elements_as_in_turbohtml(tree, selector):
    css = f":where([data-word]){{visibility:visible}} {selector}{{visibility:hidden!important}}"
    source = f"<!DOCTYPE html><html><body>{render_tree(tree, 'w')}</body></html>"
    expected = {element.attrs.get("data-word") for element in turbohtml.parse(source).select(selector)} - {None}
    reader = HtmlReader(create_findings())
    reader.read_document((source.replace("<body>", f"<style>{css}</style><body>")).encode())
    assert set(" ".join(reader.hidden).split()) == expected
