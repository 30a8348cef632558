# Bringing one key of one read up to date: first its root and its tail, as of one moment, and then what its
# cover wants.


@cython.final
@cython.no_gc
cdef class Job:
    cdef Reading reading
    cdef Shelf shelf
    cdef Kept kept
    cdef size_t id  # of its key, among the request's
    cdef Trunk own  # what the reading last had of the key, or None
    cdef list others  # the trunks of its siblings that show the same columns
    cdef Root root  # without a tail, one that may still hold
    cdef Events tail  # once it has a root that is as new as its request
    cdef Cover cover
    cdef dict loaded
    cdef set asked  # the keys of the items that it has asked for
    cdef dict pending  # how many of those are out, by stretch
    cdef bytes failed  # the mark of a head that listed an absent item
    cdef uint64_t version, stamp  # from when its root was asked for
    cdef bint is_due  # to find what it wants next, at the end of the round

    cdef Job begun(self, Reading reading, Shelf shelf, Kept kept, size_t id_):
        cdef Kept other = None
        self.reading, self.shelf, self.kept, self.id = reading, shelf, kept, id_
        self.own = None if kept.history is None else kept.history.trunk
        self.others = []
        if self.own is None or self.own.cover.is_partial:
            other = kept.first_sibling()
        while other is not None:
            if other is not kept and other.history is not None and other.shelf.columns == shelf.columns:
                self.others.append(other.history.trunk)
            other = other.sibling
        if not kept.is_rewritten and self.is_known():
            self.root = (<Trunk>self.others[0] if self.own is None else self.own).root
        return self

    cdef inline bint is_known(self) noexcept:
        return self.own is not None or len(self.others) > 0

    cdef bint takes_kept_root(self) noexcept:
        """Only once the request has followed the key's log."""
        cdef History history = self.kept.history
        if not self.kept.is_current():
            return False
        self.root, self.tail = history.trunk.root, history.tail
        self.version, self.stamp = self.kept.read_at, history.kept.stamp
        return True

    cdef int ask(self, Want want, list items) except -1:
        """Adds the names of the want's items to a round's."""
        cdef bytes name = self.kept.name
        want.first = len(items)
        if want.branch is not None:
            items.append(tile_item(name, want.branch) if want.is_tile else branch_item(name, want.branch))
        else:
            self.shelf.cache.stamp += 1
            self.version, self.stamp = self.kept.version(), self.shelf.cache.stamp
            items.append(TAIL + name)
            if self.root is None:
                items.append(HEAD + name)
        want.count = len(items) - want.first
        return 0

    cdef bint take_root(self, bytes tail, bytes stored) except -1:
        """`stored` is the head, or None where that was not asked for. False where it must be."""
        cdef bytes mark = mark_of(tail), block
        if stored is None and self.root.mark != mark:
            self.root = None
            return False
        if stored is not None and (stored or mark):
            head, block = self.shelf.forms.load_head(stored, tail)
            events = self.events_of(block) if block else None
            self.root = root_of(mark, head.branches, events, head.digest, head.last_serial)
        elif stored is not None:
            self.root = NO_ROOT
        self.tail = self.shelf.shown(read_tail(tail, len(mark), self.shelf.schema))
        return True

    cdef list wants(self, int64_t now, tuple cuts):
        """Those that it has not asked for yet. It leaves a `cover` of what is here."""
        cdef Cover known = self.cover if self.cover is not None or self.own is None else self.own.cover
        if not self.root.branches or (known is not None and known.holds(self.root, now, cuts)):
            self.cover = known if self.root.branches else NO_COVER
            return None
        if self.loaded is None:
            self.loaded, self.asked, self.pending = self.inherited(), set(), {}
        cdef Coverer coverer = Coverer.__new__(Coverer)
        cdef list new = []
        cdef Want want
        self.cover = coverer.over(self.reading, self.root, self.loaded, now, cuts)
        for want in coverer.wants:
            key = want.key()
            if key not in self.asked:
                self.asked.add(key)
                self.pending[want.stretch] = self.pending.get(want.stretch, 0) + 1
                new.append(want)
        return new

    cdef bint take(self, Want want, bytes data) except -1:
        """False where a writer has taken the branch away, and the job must start again from the root."""
        cdef Forms forms = self.shelf.forms
        if want.is_tile:
            flaws, tables = forms.load_tile(data) if data else ((), None)
            item = self.reading.checked(flaws, tables)
            if item is None:
                raise forms.damaged("a stored summary")
        elif not data:
            if self.failed == self.root.mark:
                raise forms.damaged()
            self.start_again()
            return False
        elif level_of(want.branch):
            item = forms.load_node(data, want.branch)
        else:
            item = self.events_of(data)
            if not is_leaf_of(item, want.branch):
                raise forms.damaged()
        self.loaded[want.key()] = item
        self.pending[want.stretch] = self.pending.get(want.stretch, 0) - 1
        return True

    cdef History finish(self):
        """It is partial where the cover is. The cache keeps what was loaded either way."""
        cdef Trunk trunk = self.reading.bare if self.root is NO_ROOT else self.own
        if trunk is None or trunk.root is not self.root or trunk.cover is not self.cover:
            trunk = trunk_of(self.reading, self.root, self.cover)
        cdef History history = History.__new__(History)
        history.made(trunk, self.tail, known_as(self.kept.name), self.stamp)
        self.shelf.cache.keep(self.kept, history, self.version)
        return history

    cdef int start_again(self) except -1:
        """A node may have the same events again, and so its name, but other children."""
        self.failed, self.asked, self.pending = self.root.mark, set(), {}
        self.root = self.tail = self.cover = None
        for key, item in list(self.loaded.items()):
            if type(item) is tuple or (type(item) is Tile and (<Tile>item).tables is None):
                del self.loaded[key]
        return 0

    cdef dict inherited(self):
        """Where another reading's tile lacks a summary, the store's may have got it since."""
        cdef dict loaded = {} if self.own is None else self.own.cover.items.copy()
        cdef Trunk other
        cdef Tile tile
        for other in self.others:
            for key, item in other.cover.items.items():
                if key in loaded:
                    continue
                if type(item) is Tile:
                    item = tile = self.reading.checked((<Tile>item).flaws, (<Tile>item).tables)
                    if tile is None or tile.tables is None or tile.lacking_age:
                        continue
                loaded[key] = item
        return loaded

    cdef Events events_of(self, bytes block):
        """Only a key that was known before needs serials, to tell which of its events are new."""
        return self.shelf.shown(read_block(block, self.shelf.schema, True, self.is_known()))
