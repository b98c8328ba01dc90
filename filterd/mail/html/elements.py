"""The element names and whitespace of HTML, and how each element nests."""

from typing import NamedTuple

WHITESPACE = b"\t\n\f\r "  # the same in HTML and CSS


def _split_names(names: str) -> frozenset[str]:
    return frozenset(names.split())


BLOCK_ELEMENTS = _split_names(
    "address article aside blockquote body br caption center dd details dialog div dl dt fieldset figcaption figure "
    "footer form h1 h2 h3 h4 h5 h6 header hr li main nav ol option p pre section summary table tbody td tfoot th thead "
    "tr ul"
)
VOID_ELEMENTS = _split_names(
    "area base br col embed hr img input link meta param source track wbr frame basefont bgsound"
)
_UNRENDERED = _split_names("datalist iframe noembed noframes template")
_INLINE = _split_names(
    "a abbr acronym b bdi bdo big blink button cite code colgroup del dfn em font frameset head html i ins kbd label "
    "map mark marquee nobr noscript object picture q s samp script select small span strike strong style sub sup svg "
    "textarea time title tt u var video xml"
)
KNOWN_ELEMENTS = BLOCK_ELEMENTS | VOID_ELEMENTS | _UNRENDERED | _INLINE
HIDDEN_ELEMENTS = _UNRENDERED | _split_names("defs desc metadata meter progress rp")
# Their content is text up to the end tag, whatever markup it contains.
RAW_TEXT_ELEMENTS = _split_names("iframe noembed noframes plaintext script style textarea title xmp")
METADATA_ELEMENTS = _split_names("base link meta script style title")
CELLS = _split_names("td th caption")
TABLE_SECTIONS = _split_names("tbody thead tfoot")
TABLE_ELEMENTS = CELLS | TABLE_SECTIONS | {"table", "tr"}
# These continue after the end of an enclosing block, and can end inside a block that they contain.
FORMATTING_ELEMENTS = _split_names("a b big code em font i nobr s small strike strong tt u")

# A start tag closes an open element of the first set, unless one of the second set was opened since.
_IMPLIED_ENDS = {
    **dict.fromkeys(BLOCK_ELEMENTS - TABLE_ELEMENTS - {"br", "option"}, ({"p"}, BLOCK_ELEMENTS - {"p"})),
    **dict.fromkeys(("td", "th"), (CELLS, {"tr", "table"})),
    **dict.fromkeys(TABLE_SECTIONS, (TABLE_SECTIONS, {"table"})),
    **dict.fromkeys(("dd", "dt"), ({"dd", "dt"}, CELLS | {"dl"})),
    "li": ({"li"}, CELLS | {"ul", "ol"}),
    "tr": ({"tr"}, TABLE_SECTIONS | {"table"}),
    "a": ({"a"}, BLOCK_ELEMENTS),
}
# An end tag does not close anything outside these.
_SCOPES = {
    **dict.fromkeys(BLOCK_ELEMENTS | FORMATTING_ELEMENTS, TABLE_ELEMENTS),
    **dict.fromkeys(TABLE_ELEMENTS, frozenset({"table"})),
    **dict.fromkeys(_UNRENDERED - {"datalist"}, frozenset[str]()),
}
_BITS = {name: 1 << index for index, name in enumerate(sorted(BLOCK_ELEMENTS | {"a"}))}


class NestingMasks(NamedTuple):
    """The sets above for one element name, as bit masks."""

    bit: int
    implied_ends: int
    implied_end_barriers: int
    scope_barriers: int


def compute_nesting_masks(name: str) -> NestingMasks:
    name_sets = (*_IMPLIED_ENDS.get(name, ((), ())), _SCOPES.get(name, BLOCK_ELEMENTS))
    return NestingMasks(_BITS.get(name, 0), *(sum(map(_BITS.__getitem__, names)) for names in name_sets))
