# What a reader has of one key of a shared store. include/f3l/data/history.h describes it.


cdef void *allocated(size_t size) except NULL:
    cdef void *memory = malloc(size)
    if memory == NULL:
        raise MemoryError
    return memory


@cython.final
@cython.no_gc
cdef class Root:
    """A key's head, as it was read."""

    cdef bytes mark
    cdef tuple branches
    cdef Events block  # or None
    cdef uint64_t digest, branches_digest
    cdef int64_t last_serial


cdef Root root_of(bytes mark, tuple branches, Events block, uint64_t digest, int64_t last_serial):
    cdef Root root = Root.__new__(Root)
    root.mark, root.branches, root.block = mark, branches, block
    root.digest, root.last_serial = digest, last_serial
    for branch in branches:
        root.branches_digest += digest_in(branch.id)
    return root


cdef Root NO_ROOT = root_of(b"", (), None, 0, INT64_MIN)


@cython.final
@cython.no_gc
cdef class Trunk:
    """All of a history but its tail, whose span is the first, and is empty here."""

    cdef c.History kept
    cdef Root root
    cdef Cover cover
    cdef list order  # the place of each of the plan's columns among those that the events show
    cdef bint is_timed
    cdef tuple flaws
    cdef void *memory

    def __dealloc__(self):
        free(self.memory)

    cdef Trunk made(self, Root root, Cover cover, list order, bint is_timed):
        cdef tuple pieces = cover.pieces if root.block is None else (root.block,) + cover.pieces
        cdef size_t count = len(pieces) + 1, each = c.bytes_of_part(len(order)), spans = 1, holes = 0
        cdef Events events
        cdef bytes tile
        self.root, self.cover, self.order, self.is_timed = root, cover, order, is_timed
        self.flaws = cover.flaws
        self.memory = allocated(c.bytes_of_spans(count) + count * (sizeof(c.Hole) + each))
        cdef c.Hole *hole = <c.Hole *>c.place_spans(&self.kept, self.memory, count)
        cdef char *parts = <char *>(hole + count)
        for piece in pieces:
            if type(piece) is tuple:
                newest, oldest, tile = <tuple>piece
                hole[holes] = c.Hole(c.Extent(newest, oldest), spans, NULL, 0)
                if tile is not None:
                    hole[holes].tile, hole[holes].tile_size = <const uint8_t *><const char *>tile, len(tile)
                holes += 1
            else:
                events = <Events?>piece
                self.set_span(&self.kept, spans, events, parts + spans * each)
                if events.flaws:
                    self.flaws += tuple(events.flaws)
                spans += 1
        self.kept.span_count, self.kept.hole_count, self.kept.holes = spans, holes, hole
        self.kept.digest, self.kept.last_serial = root.digest, root.last_serial
        self.kept.is_partial = cover.is_partial
        return self

    cdef void set_span(self, c.History *history, size_t at, Events events, void *room) except *:
        cdef c.Part *part = <c.Part *>room
        cdef c.Vector *vector = <c.Vector *>(part + 1)
        cdef size_t column, count = len(events)
        cdef c.Extent extent = c.Extent(INT64_MIN, INT64_MAX)
        part[0] = c.Part(NULL, NULL, vector)
        if self.is_timed:
            part.times = events.events.times
        memset(vector, 0, len(self.order) * sizeof(c.Vector))
        if count:
            extent = c.Extent(events.events.times[0].integer, events.events.times[count - 1].integer)
            for column in self.order:
                if column >= events.shown_count:
                    raise ValueError("a history's events must show its columns")
                vector[0] = events.shown[column]
                vector += 1
        (<c.Span *>history.spans)[at] = c.Span(part, 0, count)
        (<c.Extent *>history.extents)[at] = extent
        (<c.Serials *>history.serials)[at] = c.Serials(events.events.serials, events.last_serial)


cdef Trunk trunk_of(Reading reading, Root root, Cover cover):
    return (<Trunk>Trunk.__new__(Trunk)).made(root, cover, reading.order, reading.is_timed)


@cython.final
@cython.no_gc
cdef class History:
    cdef int64_t first_now, last_now
    cdef readonly tuple flaws
    cdef c.History kept
    cdef Trunk trunk
    cdef Events tail
    cdef void *memory

    def __dealloc__(self):
        free(self.memory)

    def __init__(self, tuple pieces not None, size_t width):
        cdef Cover cover = Cover.__new__(Cover)
        cdef Trunk trunk = Trunk.__new__(Trunk)
        if self.memory != NULL:
            raise ValueError("a history never changes")
        cover.pieces = pieces
        trunk.made(NO_ROOT, cover, list(range(width)), True)
        self.made(trunk, merge_events([], Schema([], [])), 0, 0)

    cdef History made(self, Trunk trunk, Events tail, uint64_t name, uint64_t stamp):
        cdef size_t count = trunk.kept.span_count
        self.trunk, self.tail = trunk, tail
        self.first_now, self.last_now = trunk.cover.first_now, trunk.cover.last_now
        self.memory = allocated(c.bytes_of_spans(count) + c.bytes_of_part(len(trunk.order)))
        trunk.set_span(&self.kept, 0, tail, c.copy_history(&self.kept, &trunk.kept, self.memory))
        self.kept.digest += c.digest_of(&tail.events, 0, tail.events.count)
        self.kept.last_serial = max(trunk.kept.last_serial, tail.last_serial)
        self.kept.name, self.kept.stamp = name, stamp
        self.flaws = trunk.flaws + tuple(tail.flaws) if tail.flaws else trunk.flaws
        return self

    cdef inline bint serves(self, int64_t now, tuple cuts) except -1:
        if cuts and self.trunk.cover is not NO_COVER and self.trunk.cover.cuts != cuts:
            return False
        return self.first_now <= now <= self.last_now and not self.kept.is_partial

    cdef Py_ssize_t size(self) noexcept:
        cdef Events block = self.trunk.root.block
        return self.tail.size() + (0 if block is None else block.size()) + self.trunk.cover.size
