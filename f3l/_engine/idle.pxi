# The work that a run leaves out, because only values that are over its budget need it.

cdef extern from "f3l/run.h" nogil:
    ctypedef struct Tie:
        pass

    ctypedef struct IdleBits "Idle":
        const uint8_t *ops
        const uint8_t *slots
        const uint8_t *vectors
        const Tie *ties
        size_t tie_count

    c.Status start_sparing(c.Run *run, const IdleBits *idle, const c.Location *results, size_t count)
    void follow_ties(c.Run *run, const c.Graph *graph)
    const c.Handler *handlers_for(const c.Run *run, const c.Kernels *kernels)


@cython.final
@cython.no_gc
cdef class Idle:
    """It never changes, so any number of one program's runs may share it."""

    cdef IdleBits bits
    cdef Program program
    cdef const c.Location *results
    cdef size_t result_count
    cdef Memory memory
    cdef readonly frozenset dropped, ties

    def __init__(self, Program program not None, frozenset dropped not None, frozenset ties not None, ops,
                 slots, vectors, list results not None):
        self.memory = Memory()
        self.program = program
        self.dropped, self.ties = dropped, ties
        pairs = np.array(sorted(ties), np.uint32).reshape(len(ties), 2)
        if pairs.max(initial=0) >= program.graph.count:
            raise ValueError("the program has no such node")
        self.bits.ties = <Tie *>memcpy(self.memory.allocate(pairs.nbytes, 8), data_of(pairs), pairs.nbytes)
        self.bits.tie_count = len(ties)
        self.bits.ops = self.packed(ops, <const uint32_t *>program.end - program.blank.code)
        self.bits.slots = self.packed(slots, program.blank.sizes.slots)
        self.bits.vectors = self.packed(vectors, program.blank.sizes.vectors)
        self.results = locations_of(results, self.memory)
        self.result_count = len(results)

    cdef const uint8_t *packed(self, object flags, size_t count) except NULL:
        if <size_t>len(flags) != count:
            raise ValueError("these flags are not for that program")
        bits = np.packbits(flags, bitorder="little")
        return <const uint8_t *>memcpy(self.memory.allocate(len(bits), 1), data_of(bits), len(bits))
