from filterd.common.buffers cimport copy_bytes, create_buffer, find_byte, finish_buffer, skip_bytes
