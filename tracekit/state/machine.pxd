cimport cython
from tracekit.state.tasks cimport Tasks

@cython.final
cdef class Machine(Tasks):
    cdef object catalog, rules, op_table, start_table, plan_table, label_table
    cdef unsigned char* ops
    cdef int* starts
    cdef int* plan
    cdef unsigned long long* labels
    cdef int coding
    cdef bint big
    cdef unsigned char* data
    cdef Py_ssize_t offset, size, rule

    cdef bint apply(
        self, unsigned char* data, Py_ssize_t offset, Py_ssize_t size, unsigned int kind, int pid,
        Py_ssize_t cpu, unsigned long long buffer, unsigned long long stamp) noexcept nogil
    cdef void note(
        self, int op, int pid, Py_ssize_t cpu, unsigned long long stamp) noexcept nogil
    cdef void switch(
        self, Py_ssize_t cpu, unsigned long long pid, int sampled, unsigned long long source
    ) noexcept nogil
    cdef void schedule(self, int op, Py_ssize_t cpu, unsigned long long actor) noexcept nogil
    cdef void change_mode(
        self, int op, Py_ssize_t cpu, Py_ssize_t task, unsigned long long source) noexcept nogil
    cdef void enter(
        self, Py_ssize_t task, Py_ssize_t frame, unsigned long long flag) noexcept nogil
    cdef void set_group(self, Py_ssize_t task, unsigned long long group) noexcept nogil
    cdef unsigned long long number(self, int role) noexcept nogil
    cdef unsigned long long pid_in(self, int role) noexcept nogil
    cdef void set_name(self, Py_ssize_t word, int role) noexcept nogil

cpdef unsigned long long listed_bits(unsigned long long state, int coding) noexcept nogil
