cdef unsigned char* u8s(object buffer) except? NULL
cdef int* i32s(object buffer) except? NULL
cdef unsigned int* u32s(object buffer) except? NULL
cdef long long* i64s(object buffer) except? NULL
cdef unsigned long long* u64s(object buffer) except? NULL

cdef unsigned int load16(unsigned char* data, Py_ssize_t at, bint big) noexcept nogil
cdef unsigned int load32(unsigned char* data, Py_ssize_t at, bint big) noexcept nogil
cdef unsigned long long load64(unsigned char* data, Py_ssize_t at, bint big) noexcept nogil
cdef unsigned long long load(
    unsigned char* data, Py_ssize_t at, Py_ssize_t size, bint big) noexcept nogil
cdef long long to_signed(unsigned long long value, Py_ssize_t size) noexcept nogil
cdef void store(
    unsigned char* data, Py_ssize_t at, Py_ssize_t size, unsigned long long value, bint big
) noexcept nogil
cdef void copy(
    unsigned char* target, Py_ssize_t to, unsigned char* source, Py_ssize_t at, Py_ssize_t size
) noexcept nogil
cdef bint same(
    unsigned char* left, Py_ssize_t left_at, unsigned char* right, Py_ssize_t right_at,
    Py_ssize_t size
) noexcept nogil
