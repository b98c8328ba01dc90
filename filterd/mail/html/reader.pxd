from filterd.common.buffers cimport copy_bytes, create_buffer, skip_bytes
from filterd.mail.html.stylesheets cimport StyleSheets
from filterd.mail.html.tags cimport Tag, is_ascii_letter
from filterd.mail.html.tree cimport Document, Element, Token
from filterd.mail.html.visibility cimport ClipBox, ComputedStyle
