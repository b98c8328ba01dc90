from filterd.common.buffers cimport create_buffer, finish_buffer, skip_bytes

cpdef bytes unfold_field(bytes data, Py_ssize_t start, Py_ssize_t end)
