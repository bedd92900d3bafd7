cdef long long locate(
    unsigned char* data, Py_ssize_t start, Py_ssize_t size, int* plan, Py_ssize_t field, bint big
) noexcept nogil
cdef Py_ssize_t span_start(long long span) noexcept nogil
cdef Py_ssize_t span_size(long long span) noexcept nogil
cdef unsigned long long integer(
    unsigned char* data, Py_ssize_t at, int* plan, Py_ssize_t field, bint big) noexcept nogil

cdef int shape_of(int* plan, Py_ssize_t field) noexcept nogil
cdef Py_ssize_t item_size(int* plan, Py_ssize_t field) noexcept nogil
cdef bint is_signed(int* plan, Py_ssize_t field) noexcept nogil
