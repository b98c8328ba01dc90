from filterd.common.buffers cimport copy_bytes, create_buffer, find_byte, find_bytes, finish_buffer
