cdef class Store:
    cdef object world_table, cpu_table, task_table, heap, chains, interned
    cdef unsigned long long* world
    cdef unsigned long long* cpus
    cdef unsigned long long* tasks
    cdef unsigned long long* blank
    cdef unsigned long long* known
    cdef unsigned char* text
    cdef int* chain
    cdef Py_ssize_t cpu_count, task_count, task_room, text_used, text_room, known_count, known_room

    cdef bint has_room(self) noexcept nogil
    cdef Py_ssize_t find(self, unsigned long long key) noexcept nogil
    cdef Py_ssize_t add(self, unsigned long long key) noexcept nogil
    cdef void clear(self, Py_ssize_t task) noexcept nogil
    cdef void remove(self, Py_ssize_t task) noexcept nogil
    cdef void link(self, Py_ssize_t slot) noexcept nogil
    cdef void unlink(self, Py_ssize_t slot) noexcept nogil
    cdef Py_ssize_t bucket(self, unsigned long long key) noexcept nogil
    cdef bint equals(
        self, unsigned long long string, unsigned char* data, Py_ssize_t at, Py_ssize_t size
    ) noexcept nogil
    cdef unsigned long long intern(
        self, unsigned char* data, Py_ssize_t at, Py_ssize_t size) noexcept nogil
