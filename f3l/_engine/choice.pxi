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
    cdef uint32_t *once_slots  # as the program's, but swapped: to swap them in each request took 1 µs for 200

    def __init__(self, Program program not None, tuple outputs, tuple once, tuple each):
        self.memory = Memory()
        self.outputs = swaps_of(self.memory, program.output_count, outputs[0], outputs[1])
        self.once = swaps_of(self.memory, program.once_count, once[0], once[1])
        self.each = swaps_of(self.memory, program.each_count, each[0], each[1])
        cdef size_t at, size = self.once.shown * sizeof(uint32_t)
        self.once_slots = <uint32_t *>memcpy(self.memory.allocate(size + 64, 64), program.once_slots, size)
        for at in range(self.once.count):
            self.once_slots[self.once.pairs[2 * at]] = program.once_slots[self.once.pairs[2 * at + 1]]
        self.program = program

    def start(self, int64_t now, size_t rows):
        cdef Run run = self.program.start(now, rows)
        run.choice = self
        return run


cdef enum:
    DIGITS_END = 24


cdef struct Cohort:
    int64_t release
    int64_t greatest  # of the hashes that it admits


@cython.final
@cython.no_gc
cdef class Cohorts:
    cdef Memory memory
    cdef Cohort *each
    cdef size_t count

    def __init__(self, list cohorts not None):
        self.memory = Memory()
        self.each = <Cohort *>self.memory.allocate((len(cohorts) + 1) * sizeof(Cohort), 8)
        self.count = 0
        for release, greatest in cohorts:
            self.each[self.count] = Cohort(release, greatest)
            self.count += 1

    def admitting(self, unit):
        cdef char digits[64]  # far more than they take, or GCC warns of xxh64's path for long texts
        cdef char release[9]
        cdef int overflows = 0
        cdef int64_t number = 0
        cdef uint64_t seed
        cdef size_t at
        if type(unit) is bytes:
            tagged = b"s" + <bytes>unit
            seed = c.xxh64(tagged, len(tagged), 0)
        else:
            if type(unit) is int:
                number = PyLong_AsLongLongAndOverflow(unit, &overflows)
            if type(unit) is not int or overflows or number < 0:
                return None
            at = DIGITS_END
            while number or at == DIGITS_END:
                at -= 1
                digits[at] = 48 + number % 10
                number //= 10
            digits[at - 1] = b"s"
            seed = c.xxh64(digits + at - 1, DIGITS_END - at + 1, 0)
        cdef char *flags = <char *>malloc(self.count + 1)
        if flags == NULL:
            raise MemoryError
        cdef size_t size = 0
        release[0] = b"i"
        for at in range(self.count):
            memcpy(release + 1, &self.each[at].release, 8)
            flags[at] = <int64_t>(c.xxh64(release, 9, seed) & INT64_MAX) <= self.each[at].greatest
            if flags[at]:
                size = self.count
        try:
            return flags[:size]
        finally:
            free(flags)
