from filterd.common.buffers cimport copy_bytes, create_buffer, find_byte, find_bytes, finish_buffer, skip_bytes
from filterd.mail.keywords cimport KeywordTable
from filterd.mail.whitespace cimport unfold_field
