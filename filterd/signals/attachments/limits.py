"""How much of a message's attachments is read. docs/attachments.md explains each limit."""

# These lie above real mail. Exceeding one sets ATTACHMENT_UNREADABLE.
ATTACHMENT_CPU_SECONDS = 3.0
MESSAGE_CPU_SECONDS = 6.0
MEMORY_BYTES = 512 << 20
EXPANDED_BYTES = 128 << 20  # decompressed from one attachment, at all levels together
MEMBERS = 20_000  # likewise
NESTING_DEPTH = 6
IMAGE_PIXELS = 80_000_000

# On a busy host this can expire for any attachment, so it sets no indicator.
MESSAGE_WALL_SECONDS = 20.0

# The subprocess exits after this long without a request, which frees its memory.
IDLE_SECONDS = 30.0

# Ordinary mail reaches these.
TEXT_CHARACTERS = 8_000
LINKS = 100
PDF_TEXT_PAGES = 10
PDF_RENDERED_PAGES = 3
