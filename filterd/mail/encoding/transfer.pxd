from filterd.common.buffers cimport copy_bytes, find_byte
