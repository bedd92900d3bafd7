# The compiled side of raw.py. Accesses are inline, since a call would cost more than they do.

from libc.string cimport memchr, memcmp, memcpy

cdef unsigned char* u8s(object buffer) except? NULL
cdef int* i32s(object buffer) except? NULL
cdef unsigned int* u32s(object buffer) except? NULL
cdef long long* i64s(object buffer) except? NULL
cdef unsigned long long* u64s(object buffer) except? NULL

cdef inline unsigned int load16(unsigned char* data, Py_ssize_t at, bint big) noexcept nogil:
    cdef unsigned int a = data[at], b = data[at + 1]
    return a << 8 | b if big else b << 8 | a

cdef inline unsigned int load32(unsigned char* data, Py_ssize_t at, bint big) noexcept nogil:
    cdef unsigned char* p = data + at
    if big:
        return <unsigned int>p[0] << 24 | p[1] << 16 | p[2] << 8 | p[3]
    return <unsigned int>p[3] << 24 | p[2] << 16 | p[1] << 8 | p[0]

cdef inline unsigned long long load64(unsigned char* data, Py_ssize_t at, bint big) noexcept nogil:
    cdef unsigned long long a = load32(data, at, big), b = load32(data, at + 4, big)
    return a << 32 | b if big else b << 32 | a

cdef inline unsigned long long load(
    unsigned char* data, Py_ssize_t at, Py_ssize_t size, bint big
) noexcept nogil:
    if size == 4:
        return load32(data, at, big)
    if size == 8:
        return load64(data, at, big)
    return load16(data, at, big) if size == 2 else data[at]

cdef inline long long to_signed(unsigned long long value, Py_ssize_t size) noexcept nogil:
    cdef unsigned long long sign = 1ULL << (size * 8 - 1)
    return (value ^ sign) - sign

cdef inline void store(
    unsigned char* data, Py_ssize_t at, Py_ssize_t size, unsigned long long value, bint big
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        data[at + (size - 1 - i if big else i)] = value & 0xFF
        value >>= 8

cdef inline void copy(
    unsigned char* target, Py_ssize_t to, unsigned char* source, Py_ssize_t at, Py_ssize_t size
) noexcept nogil:
    memcpy(target + to, source + at, size)

cdef inline bint same(
    unsigned char* left, Py_ssize_t left_at, unsigned char* right, Py_ssize_t right_at,
    Py_ssize_t size
) noexcept nogil:
    return memcmp(left + left_at, right + right_at, size) == 0

cdef inline Py_ssize_t until_nul(unsigned char* data, Py_ssize_t at, Py_ssize_t size) noexcept nogil:
    cdef unsigned char* end = <unsigned char*>memchr(data + at, 0, size)
    return end - data - at if end else size
