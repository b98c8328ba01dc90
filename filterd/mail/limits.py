"""How much of a message is read. docs/decoding.md explains each limit."""

# These lie above real mail. Reaching one sets the finding LIMIT_REACHED.
HEADER_BYTES = 512 * 1024  # of the message's header block, and again of all its parts' blocks together
FIELDS = 5_000  # likewise
FIELD_BYTES = 64 * 1024
PARTS = 1_000
MIME_DEPTH = 50
ENCODED_MESSAGES = 3  # attached messages that are themselves in base64 or quoted-printable
DASHED_LINES = 100_000  # lines that start like a boundary
BASE64_PIECES = 50_000  # of one part, each ended by padding
TAGS = 30_000
MARKUP_CHARACTERS = 500_000  # inside tags, without style sheets and inline images
HTML_DEPTH = 256  # how far below its start tag an end tag may stand
STYLE_SHEET_CHARACTERS = 200_000
STYLE_STEPS = 3_000_000  # each about as long as matching one compound selector against one element

# These set LIMIT_REACHED when they cut the search for visible text short.
BODY_BYTES = 2 * 1024 * 1024  # of all text parts together, before transfer decoding
INLINE_PICTURE_BYTES = 32 * 1024 * 1024  # passed over in HTML, on top of those
SEARCHED_CHARACTERS = 500_000  # of text, whitespace and invisible characters together

# Ordinary mail reaches these.
TEXT_CHARACTERS = 12_000  # kept of the visible text, and again of the hidden
REMAINDER_BYTES = 200_000  # of the visible text after those, kept only in folded form
RAW_CHARACTERS = 50_000
LINKS = 200
HOPS = 30
