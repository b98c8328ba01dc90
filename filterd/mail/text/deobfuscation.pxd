from filterd.common.buffers cimport create_buffer, find_byte, finish_buffer
