# What a request gets of a program that has two versions of some features.


cdef struct Swaps:
    size_t shown  # how many of the program's outputs are seen, from the first
    size_t count
    const uint32_t *pairs  # an output that is seen, and the later one that takes its place; in order


cdef Swaps swaps_of(Memory memory, size_t total, size_t shown, object pairs) except *:
    array = np.ascontiguousarray(pairs, np.uint32)
    cdef size_t at, count = array.size // 2, size = count * 2 * sizeof(uint32_t)
    cdef uint32_t *copy = <uint32_t *>memcpy(memory.allocate(size + 8, 8), data_of(array), size)
    if shown > total:
        raise ValueError("the program has fewer outputs")
    for at in range(count):
        if not copy[2 * at] < shown <= copy[2 * at + 1] < total or (at and copy[2 * at] <= copy[2 * at - 2]):
            raise ValueError("each swap needs an output that is seen, in order, and one that is not")
    return Swaps(shown, count, copy)


@cython.final
@cython.no_gc
cdef class Choice:
    """A program's first outputs, with later ones in the places of some."""

    cdef Program program
    cdef Memory memory
    cdef Swaps outputs, once, each

    def __init__(self, Program program not None, tuple outputs, tuple once, tuple each):
        self.memory = Memory()
        self.outputs = swaps_of(self.memory, program.output_count, outputs[0], outputs[1])
        self.once = swaps_of(self.memory, program.once_count, once[0], once[1])
        self.each = swaps_of(self.memory, program.each_count, each[0], each[1])
        self.program = program

    def start(self, int64_t now, size_t rows):
        cdef Run run = self.program.start(now, rows)
        run.choice = self
        return run


def admitting(bytes unit not None, const int64_t[:, ::1] cohorts not None):
    cdef bytes tagged = b"s" + unit
    cdef uint64_t seed = c.xxh64(tagged, len(tagged), 0)
    cdef char release[9]
    cdef Py_ssize_t at
    cdef list found = []
    if cohorts.shape[1] != 2:
        raise ValueError("a cohort is a release and a greatest hash")
    release[0] = b"i"
    for at in range(cohorts.shape[0]):
        memcpy(release + 1, &cohorts[at, 0], 8)
        if <int64_t>(c.xxh64(release, 9, seed) & INT64_MAX) <= cohorts[at, 1]:
            found.append(at)
    return tuple(found)
