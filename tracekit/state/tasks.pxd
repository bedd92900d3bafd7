from tracekit.state.store cimport Store

cdef class Tasks(Store):
    cdef unsigned long long now, listed, dead

    cdef Py_ssize_t get(self, unsigned long long key) noexcept nogil
    cdef Py_ssize_t alive(self, unsigned long long key) noexcept nogil
    cdef void renew(self, Py_ssize_t task) noexcept nogil
    cdef void become(self, Py_ssize_t task, unsigned long long status) noexcept nogil
    cdef void charge(self, Py_ssize_t task, unsigned long long until) noexcept nogil
    cdef void occupy(self, Py_ssize_t cpu, Py_ssize_t task) noexcept nogil
    cdef void vacate(self, Py_ssize_t cpu) noexcept nogil
    cdef Py_ssize_t witness(self, Py_ssize_t cpu, unsigned long long pid) noexcept nogil
    cdef void gap(self, Py_ssize_t cpu, unsigned long long end) noexcept nogil
    cdef void switch_out(self, Py_ssize_t task, unsigned long long bits) noexcept nogil
    cdef void hand_back(self, Py_ssize_t task) noexcept nogil
    cdef Py_ssize_t switch_in(self, Py_ssize_t cpu, unsigned long long pid) noexcept nogil
    cdef Py_ssize_t wake(self, unsigned long long pid) noexcept nogil
    cdef Py_ssize_t fork(self, unsigned long long pid, unsigned long long parent) noexcept nogil
    cdef void adopt(self, Py_ssize_t task, unsigned long long parent) noexcept nogil
    cdef void take_over(
        self, Py_ssize_t cpu, unsigned long long pid, unsigned long long old_pid) noexcept nogil
    cdef void free(self, unsigned long long pid) noexcept nogil
    cdef void sweep(self) noexcept nogil

cdef unsigned long long key_of(unsigned long long pid, Py_ssize_t cpu) noexcept nogil
