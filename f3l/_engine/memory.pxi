# Memory that Python's reference counts own.

cdef size_t MOST_POOLED_BYTES = 256 << 20
cdef Py_ssize_t MOST_POOLED = 64
cdef size_t WORTH_THE_GIL = 4096  # values: less work than that takes less time than giving the GIL up

cdef object empty_array = np.empty


@cython.final
cdef class Memory:
    """An arena. One thread allocates from it at a time."""

    cdef c.Arena arena

    def __dealloc__(self):
        c.free_arena(&self.arena)

    @property
    def nbytes(self):
        return self.arena.size

    cdef void *allocate(self, size_t size, size_t alignment) except NULL:
        cdef void *memory = c.try_allocate(&self.arena, size, alignment)
        if memory == NULL:
            raise MemoryError
        return memory

    cdef c.Vector new_vector(self, c.Kind kind, size_t count) except *:
        cdef size_t padded = c.round_up(count + 1, c.C_SIMD_WIDTH)
        cdef c.Vector vector
        memset(&vector, 0, sizeof(vector))
        vector.kind = kind
        vector.words = <c.Word *>self.allocate(padded * sizeof(c.Word), sizeof(c.Word))
        if kind != c.KIND_FLOAT:
            vector.nulls = <uint8_t *>self.allocate(padded, 1)
        return vector


# A pool is a list, and the GIL guards it.
cdef Memory borrow(list pool):
    return pool.pop() if pool else Memory.__new__(Memory)


cdef void give_back(list pool, Memory memory) noexcept:
    """The fuller the pool, the smaller an arena must be to keep its memory."""
    cdef Py_ssize_t pooled = len(pool)
    if pooled < MOST_POOLED:
        c.reset_arena(&memory.arena, MOST_POOLED_BYTES // (pooled + 1))
        pool.append(memory)


cdef bint succeeded(c.Status status) except -1:
    if status == c.NO_MEMORY:
        raise MemoryError
    return status == c.DONE


cdef inline PyThreadState *release_gil(size_t values) noexcept:
    return PyEval_SaveThread() if values >= WORTH_THE_GIL else NULL


cdef inline void restore_gil(PyThreadState *state) noexcept:
    if state != NULL:
        PyEval_RestoreThread(state)


cdef void *data_of(object array) except? NULL:
    """The memory of a contiguous NumPy array that the caller keeps alive."""
    cdef Py_buffer buffer
    PyObject_GetBuffer(array, &buffer, PyBUF_C_CONTIGUOUS)
    cdef void *data = buffer.buf
    PyBuffer_Release(&buffer)
    return data
