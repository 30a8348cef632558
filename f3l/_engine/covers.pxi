# Which of a key's branches a plan needs at a request's time.
#
# The edges of the plan's windows cut a key's history into *stretches* of age. A branch that lies within one
# stretch is a hole, served by its tile. One that has an edge in it is opened, down to its leaves, and so is
# one whose events some aggregate needs as they are. The edges of aligned windows keep no one age, so each
# request gives their times, as *cuts*, and a branch that has a cut in it is opened too.
#
# A lookup needs only a key's newest known row. All that is older than the leaf which has one is a hole.

cdef enum:
    ITEM_BYTES = 700  # about what the objects of one loaded item take


@cython.no_gc
cdef class Reading:
    cdef uint64_t *ages
    cdef size_t age_count
    cdef uint64_t raw_age, summarised_age
    cdef Program program
    cdef list outlines, order, lags, arrivals
    cdef readonly tuple columns
    cdef bint is_timed
    cdef Trunk bare  # that of every key without a head
    cdef readonly Shelf shelf

    def __init__(self, Program program not None, list outlines not None, tuple columns not None,
                 list order not None, bint is_timed, list ages not None, uint64_t raw_age,
                 uint64_t summarised_age, list lags not None, list arrivals):
        if self.ages != NULL or ages[:1] != [0] or ages != sorted(ages):
            raise ValueError("a reading is made once, with ages that ascend from 0")
        if len(lags) != len(outlines):
            raise ValueError("each outline has a lag")
        self.lags, self.arrivals = lags[:], None if arrivals is None else arrivals[:]
        self.ages = <uint64_t *>allocated(len(ages) * sizeof(uint64_t))
        for age in ages:
            self.ages[self.age_count] = age
            self.age_count += 1
        self.program, self.outlines, self.columns, self.order = program, outlines[:], columns, order[:]
        self.is_timed, self.raw_age, self.summarised_age = is_timed, raw_age, summarised_age
        self.bare = trunk_of(self, NO_ROOT, NO_COVER)

    def __dealloc__(self):
        free(self.ages)
        if self.shelf is not None:
            self.shelf.is_left = True

    def use(self, Shelf shelf not None):
        if self.shelf is not None:
            self.shelf.is_left = self.shelf is not shelf
        self.shelf = shelf

    cdef size_t stretch_of(self, uint64_t age) noexcept:
        """How many of the ages lie below it."""
        cdef size_t below = 0, left = self.age_count, half
        while left:
            half = (left + 1) // 2
            if self.ages[below + half - 1] < age:
                below += half
            left -= half
        return below

    cdef Tile checked(self, tuple flaws, bytes tables):
        """None where the tables are damaged. Without any, it stands for a tile that the store lacks."""
        cdef Tile tile = Tile.__new__(Tile)
        tile.flaws, tile.tables, tile.lacking_age = flaws, tables, self.summarised_age
        if tables is None:
            return tile
        if len(tables) < <Py_ssize_t>sizeof(tile.arrived_by):
            return None
        memcpy(&tile.arrived_by, <const char *>tables, sizeof(tile.arrived_by))
        tile.lacking_age = 0
        for outline, lag in zip(self.outlines, self.lags):
            age = check_tile(self.program, outline, tables)
            if age is None:
                return None
            if age:
                tile.lacking_age = max(tile.lacking_age, <uint64_t>min(age + lag, UINT64_MAX))
        return tile


@cython.final
@cython.no_gc
cdef class Tile:
    """A node's summaries, as one reading has checked them."""

    cdef bytes tables
    cdef tuple flaws
    cdef int64_t arrived_by  # the first request time at which all its events have arrived
    cdef uint64_t lacking_age  # how far back the windows reach whose summaries it lacks


@cython.final
@cython.no_gc
cdef class Want:
    """An item that a cover lacks, or without a branch a key's root."""

    cdef object branch
    cdef bint is_tile
    cdef Py_ssize_t stretch  # those of one stretch serve the same windows, and raw ones count apart
    cdef Job job  # None until its key's turn has come
    cdef size_t id  # of its key
    cdef Py_ssize_t size  # of its branch, in bytes, by a guess
    cdef Py_ssize_t first, count  # where its items are, among those of a round

    cdef bytes key(self):
        return key_of(self.branch, self.is_tile)


cdef inline bytes key_of(branch, bint is_tile):
    """Among a key's loaded items: a leaf's `Events`, a node's children, or a node's `Tile`."""
    return b"s" + <bytes?>branch.id if is_tile else <bytes?>branch.id


cdef inline int level_of(branch) except -1:
    return (<const uint8_t *><bytes?>branch.id)[0]


@cython.final
@cython.no_gc
cdef class Cover:
    """The pieces of one key's branches for one reading, as far as they were loaded.

    It holds from the request time `first_now` to `last_now`, under the same `cuts`. A partial one serves only
    the aggregates that reach no further than `raw_age`, or if they are summarised than `summarised_age`.
    """

    cdef uint64_t digest  # of the branches' events
    cdef tuple pieces, flaws, cuts
    cdef dict items
    cdef int64_t first_now, last_now
    cdef uint64_t raw_age, summarised_age
    cdef bint is_partial
    cdef Py_ssize_t size  # in bytes

    def __cinit__(self):
        self.pieces = self.flaws = self.cuts = ()
        self.items = {}
        self.first_now, self.last_now = INT64_MIN, INT64_MAX
        self.raw_age = self.summarised_age = UINT64_MAX

    cdef inline bint holds(self, Root root, int64_t now, tuple cuts) except -1:
        is_same = self.digest == root.branches_digest and self is not NO_COVER and self.cuts == cuts
        return is_same and self.first_now <= now <= self.last_now and not self.is_partial


cdef Cover NO_COVER = Cover()


@cython.final
@cython.no_gc
cdef class Coverer:
    """Makes a cover from the items that are `loaded`, and lists the `wants` that would complete it."""

    cdef Reading reading
    cdef dict loaded
    cdef int64_t now
    cdef uint64_t wanted_raw  # the age up to which all events are opened
    cdef Cover cover
    cdef list pieces, wants
    cdef Py_ssize_t tries  # of a lookup: how many more branches it may want

    cdef Cover over(self, Reading reading, Root root, dict loaded, int64_t now, tuple cuts):
        """A tile that lacks a summary makes its windows read every event, which takes another walk."""
        cdef uint64_t tried
        self.reading, self.loaded, self.now, self.wanted_raw = reading, loaded, now, reading.raw_age
        while True:
            self.cover, self.pieces, self.wants, tried = Cover.__new__(Cover), [], [], self.wanted_raw
            self.cover.cuts, self.tries = cuts, 1
            for branch in root.branches:
                self.add(branch) if reading.arrivals is None else self.add_newest(branch)
            if self.wanted_raw == tried:
                break
        cdef Cover cover = self.cover
        cover.digest, cover.pieces = root.branches_digest, tuple(self.pieces)
        cover.is_partial = len(self.wants) > 0
        cover.size = ITEM_BYTES * (len(cover.items) + len(root.branches))
        for item in cover.items.values():
            if type(item) is Events:
                cover.size += (<Events>item).size()
            elif type(item) is Tile:
                cover.size += len((<Tile>item).tables or b"")
        return cover

    cdef inline uint64_t age_of(self, int64_t time) noexcept:
        return <uint64_t>self.now - <uint64_t>time if time < self.now else 0

    cdef int add(self, branch) except -1:
        cdef uint64_t age = self.age_of(branch.newest)
        cdef size_t stretch = self.reading.stretch_of(age)
        if stretch != self.reading.stretch_of(self.age_of(branch.oldest)):
            return self.open(branch, max(stretch, <size_t>1), False)
        if not 0 < stretch < self.reading.age_count:
            return self.add_hole(branch, stretch, None)
        if not level_of(branch) or (self.cover.cuts and self.is_cut(branch)):
            return self.open(branch, stretch, False)
        if age <= self.wanted_raw:
            return self.add_raw(branch, stretch)
        return self.add_tile(branch, stretch) or self.open(branch, stretch, False)

    cdef bint is_cut(self, branch) except -1:
        cdef int64_t newest = branch.newest, oldest = branch.oldest, cut
        for cut in self.cover.cuts:
            if oldest < cut <= newest:
                return True
        return False

    cdef int add_newest(self, branch) except -1:
        """Each leaf with no known row lets it want one more branch at once, to keep the rounds few."""
        cdef bytes key = key_of(branch, False)
        cdef int64_t known
        if branch.oldest >= self.now:
            return self.add_hole(branch, 0, None)
        if self.tries <= 0:
            self.pieces.append((branch.newest, branch.oldest, None))
            return 0
        item = self.loaded.get(key)
        if item is None:
            self.tries -= 1
            return self.add_wanted(branch, False, 1, False)
        self.cover.items[key] = item
        if type(item) is not Events:
            for child in <tuple?>item:
                self.add_newest(child)
            return 0
        self.pieces.append(item)
        known = self.first_known(item)
        if known < self.now:
            self.cover.first_now = max(self.cover.first_now, known + 1)
        self.tries = 0 if known < self.now else self.tries + 1
        return 0

    cdef int64_t first_known(self, Events leaf) except? -1:
        """After this time, one of its rows has happened and arrived. One with a null arrival never has."""
        cdef int64_t first = INT64_MAX, known
        cdef size_t row, column
        cdef c.Value arrived
        for row in range(leaf.events.count):
            known = leaf.events.times[row].integer
            for column in self.reading.arrivals:
                if column >= leaf.shown_count:
                    raise ValueError("a history's events must show its columns")
                arrived = c.stored_value(leaf.shown + column, row)
                known = INT64_MAX if arrived.null else max(known, arrived.word.integer)
            first = min(first, known)
        return first

    cdef int open(self, branch, size_t stretch, bint is_raw) except -1:
        cdef bytes key = key_of(branch, False)
        item = self.loaded.get(key)
        if item is None:
            return self.add_wanted(branch, False, stretch, is_raw)
        self.cover.items[key] = item
        if type(item) is Events:
            self.pieces.append(item)
            return 0
        for child in <tuple?>item:
            self.open(child, stretch, True) if is_raw else self.add(child)
        return 0

    cdef int add_raw(self, node, size_t stretch) except -1:
        """Until a node's events are here, its tile serves the aggregates that have summaries."""
        cdef Cover cover = self.cover
        cdef Py_ssize_t pieces = len(self.pieces), wants = len(self.wants)
        cdef uint64_t served = cover.summarised_age
        cdef bint is_summarised = self.reading.ages[stretch] <= self.reading.summarised_age
        self.open(node, stretch, True)
        if len(self.wants) > wants and is_summarised:
            opened, served_so = self.pieces[pieces:], cover.summarised_age
            self.pieces[pieces:], cover.summarised_age = [], served
            if not self.add_tile(node, stretch):
                self.pieces[pieces:], cover.summarised_age = opened, served_so
        return 0

    cdef bint add_tile(self, node, size_t stretch) except -1:
        """False where it can't serve."""
        cdef Cover cover = self.cover
        cdef bytes key = key_of(node, True)
        cdef Tile tile = self.loaded.get(key)
        if tile is None:
            self.add_wanted(node, True, stretch, False)
            return True
        cover.items[key] = tile
        if tile.tables is None or self.age_of(node.newest) <= tile.lacking_age:
            self.wanted_raw = max(self.wanted_raw, tile.lacking_age)
            return False
        if tile.arrived_by > self.now:
            cover.last_now = min(cover.last_now, tile.arrived_by - 1)
            return False
        cover.first_now = max(cover.first_now, tile.arrived_by)
        cover.raw_age = min(cover.raw_age, self.reading.ages[stretch - 1])
        for flaw in tile.flaws:
            if flaw[:2] in self.reading.columns:
                cover.flaws += (flaw,)
        self.add_hole(node, stretch, tile.tables)
        return True

    cdef int add_wanted(self, branch, bint is_tile, size_t stretch, bint is_raw) except -1:
        cdef Want want = Want.__new__(Want)
        cdef uint64_t served = self.reading.ages[stretch - 1]
        want.branch, want.is_tile, want.stretch = branch, is_tile, stretch + is_raw * self.reading.age_count
        self.wants.append(want)
        self.cover.raw_age = min(self.cover.raw_age, served)
        self.cover.summarised_age = min(self.cover.summarised_age, served)
        self.pieces.append((branch.newest, branch.oldest, None))
        return 0

    cdef int add_hole(self, branch, size_t stretch, bytes tables) except -1:
        cdef Cover cover = self.cover
        cdef const uint64_t *ages = self.reading.ages
        cdef int64_t newest = branch.newest, oldest = branch.oldest
        if stretch:
            cover.first_now = max(cover.first_now, time_after(newest, ages[stretch - 1] + 1))
        if stretch < self.reading.age_count:
            cover.last_now = min(cover.last_now, time_after(oldest, ages[stretch]))
        self.pieces.append((newest, oldest, tables))
        return 0


cdef inline int64_t time_after(int64_t time, uint64_t age) noexcept:
    return INT64_MAX if age > <uint64_t>INT64_MAX - <uint64_t>time else <int64_t>(<uint64_t>time + age)
