# One read of one request: which items its keys want next, and what becomes of those that come.

cdef enum:
    ROOTS = -1  # the stretch of heads and tails
    TAIL_BYTES = 500  # a guess, as the next is, to fill a round by
    NODE_BYTES = 300


@cython.final
@cython.no_gc
cdef class Queue:
    """The wants of one stretch, from `next` on, and about the bytes of their branches."""

    cdef list wants
    cdef Py_ssize_t stretch, next, size


@cython.no_gc
cdef class Task:
    cdef readonly Reading reading
    cdef readonly Keys keys
    cdef readonly int64_t now
    cdef tuple cuts
    cdef readonly Shelf shelf
    cdef readonly object shards
    cdef readonly bint is_following
    cdef readonly dict queues
    cdef list kept, histories  # by the keys' ids
    cdef dict jobs  # the same
    cdef Py_ssize_t unbegun  # keys that need a job, and have none yet
    cdef Py_ssize_t root_bytes  # a guess from its own keys alone, since the shelf's may be from larger ones
    cdef list due
    cdef dict asked  # in this round, by shard: the names of all its items, and the wants that are the task's

    def __init__(self, Reading reading not None, Keys keys not None, int64_t now, tuple cuts not None):
        if self.keys is not None or reading.bare is None:
            raise ValueError("a task is made once, for a reading")
        self.reading, self.keys, self.now, self.cuts = reading, keys, now, cuts
        self.root_bytes = TAIL_BYTES
        self.stop()

    def open(self, Shelf shelf not None):
        cdef const c.KeySet *keys = &self.keys.keys
        cdef size_t id_, count = keys.index.count
        if shelf.schema is None or shelf.columns != self.reading.columns:
            raise ValueError("the shelf must show the reading's columns")
        self.stop()
        self.shelf, self.kept, self.histories = shelf, [None] * count, [None] * count
        self.foresee()
        for id_ in range(1, count):
            if keys.rows[id_] != c.NO_ROW:
                kept = shelf.find(keys.hashes[id_], c.packed_key(keys, id_), c.packed_size(keys, id_))
                self.kept[id_] = kept
                if kept is None:
                    self.queue_root(id_, None)
        self.shards = (0,) if shelf.source.shards == 1 else self.find_shards()

    cdef void foresee(self) noexcept:
        """Few of a request's keys are in the processor's caches. Each loop's misses overlap."""
        cdef const c.KeySet *keys = &self.keys.keys
        cdef size_t id_
        cdef void *kept
        for id_ in range(1, keys.index.count):
            c.prefetch(self.shelf.bucket_for(keys.hashes[id_]), 1)
        for id_ in range(1, keys.index.count):
            c.prefetch(self.shelf.likely(keys.hashes[id_]), 96)
        for id_ in range(1, keys.index.count):
            kept = self.shelf.likely(keys.hashes[id_])
            if kept != NULL:
                c.prefetch(<void *>(<Kept>kept).packed, 48)
                c.prefetch(<void *>(<Kept>kept).history, 80)

    cdef set find_shards(self):
        cdef set shards = set()
        cdef size_t id_
        for id_ in range(1, self.keys.keys.index.count):
            if self.keys.keys.rows[id_] != c.NO_ROW and len(shards) < self.shelf.source.shards:
                shards.add(self.kept_as(id_).shard)
        return shards

    def begin(self):
        cdef size_t id_
        cdef Kept kept
        self.is_following = self.shelf is not None
        for id_, kept in enumerate(self.kept or ()):
            if kept is None:
                continue
            kept.is_used = True
            if kept.is_current() and kept.history.serves(self.now, self.cuts):
                self.histories[id_] = kept.history
            else:
                self.queue_root(id_, None)
        self.kept = None
        self.end_round()

    def take(self, shard, list items not None):
        cdef Want want
        cdef Job job
        for want in self.asked.pop(shard, ((), ()))[1]:
            job = want.job
            if want.first + want.count > len(items):
                raise ValueError("each item needs an answer")
            if self.jobs.get(job.id) is not job:
                continue
            data = items[want.first] or b""
            if want.branch is None:
                self.take_root(job, data, (items[want.first + 1] or b"") if want.count > 1 else None)
            elif want.key() in job.asked:  # or the job has started again since
                self.take_wanted(job, want, data)

    def end_round(self):
        cdef Job job
        due, self.due = self.due, []
        for job in due:
            job.is_due = False
            if job.tail is not None and self.jobs.get(job.id) is job:
                self.advance(job)

    def stop(self):
        self.queues, self.jobs, self.asked, self.due = {}, {}, {}, []
        self.is_following, self.unbegun, self.kept = False, 0, None

    @property
    def is_complete(self):
        return self.is_following and not (self.jobs or self.unbegun)

    @property
    def has_too_large_key(self):
        return any([(<Job>job).kept.is_too_large for job in self.jobs.values()])

    def finish_partly(self):
        cdef uint64_t raw_age = UINT64_MAX, summarised_age = UINT64_MAX
        cdef bint has_roots = self.is_following and not self.unbegun
        cdef Job job
        for job in self.jobs.values():
            has_roots &= job.tail is not None
            if job.tail is not None:
                job.wants(self.now, self.cuts)
                self.histories[job.id] = job.finish()
            if job.tail is not None and job.cover.is_partial:
                raw_age = min(raw_age, job.cover.raw_age)
                summarised_age = min(summarised_age, job.cover.summarised_age)
        if not has_roots:
            return -1, -1
        return raw_age, summarised_age

    def view(self):
        cdef Memory memory = Memory.__new__(Memory)
        cdef View view = View.__new__(View)
        cdef const c.History **each = <const c.History **>memory.allocate(8 * len(self.histories), 8)
        cdef History history
        cdef list flaws = []
        view.memory, view.parts = memory, [self.keys, tuple(self.histories)]
        view.events.keys, view.events.histories = &self.keys.keys.index, each
        for history in self.histories:
            each[0] = &c.NO_HISTORY if history is None else &history.kept
            each += 1
            if history is not None and history.flaws:
                flaws += history.flaws
        return view, flaws

    cdef Kept kept_as(self, size_t id_):
        cdef const c.KeySet *keys = &self.keys.keys
        return self.shelf.kept(keys.hashes[id_], c.packed_key(keys, id_), c.packed_size(keys, id_))

    cdef int queue(self, Want want) except -1:
        cdef Queue queue = self.queues.get(want.stretch)
        if queue is None:
            queue = self.queues[want.stretch] = Queue.__new__(Queue)
            queue.wants, queue.stretch = [], want.stretch
        queue.wants.append(want)
        queue.size += want.size
        return 0

    cdef int queue_root(self, size_t id_, Job job) except -1:
        """Without a job, that is begun once a round has room, since beginning takes time too."""
        cdef Want want = Want.__new__(Want)
        want.id, want.job, want.stretch = id_, job, ROOTS
        self.unbegun += job is None
        return self.queue(want)

    cdef Py_ssize_t size_of(self, Queue queue) except -1:
        return (len(queue.wants) - queue.next) * self.root_bytes if queue.stretch == ROOTS else queue.size

    cdef Py_ssize_t ask_next(self, Queue queue, dict places) except -1:
        """Gives about the bytes of what it took from the queue."""
        cdef Want want = queue.wants[queue.next]
        queue.next += 1
        queue.size -= want.size
        if queue.next == len(queue.wants):
            del self.queues[queue.stretch]
        if want.job is None:
            job = (<Job>Job.__new__(Job)).begun(self.reading, self.shelf, self.kept_as(want.id), want.id)
            want.job = self.jobs[want.id] = job
            self.unbegun -= 1
            if self.is_following and want.job.takes_kept_root():
                self.advance(want.job)
                return TAIL_BYTES
        cdef tuple asked = self.asked_of(want.job.kept.shard, places)
        want.job.ask(want, asked[0])
        (<list>asked[1]).append(want)
        if want.branch is None:
            return self.shelf.root_bytes if want.count > 1 else TAIL_BYTES
        return want.size

    cdef tuple asked_of(self, shard, dict places):
        cdef tuple asked = self.asked.get(shard), place
        if asked is None:
            place = places.get((self.shelf.replica, shard))
            if place is None:
                place = places[self.shelf.replica, shard] = (list(self.shelf.forms.first_items), [])
            (<list>place[1]).append(self)
            asked = self.asked[shard] = (place[0], [])
        return asked

    cdef int take_root(self, Job job, bytes tail, bytes stored) except -1:
        if stored is not None:
            self.shelf.root_bytes = guessed(self.shelf.root_bytes, len(tail) + len(stored))
            self.root_bytes = guessed(self.root_bytes, len(tail) + len(stored))
        if job.take_root(tail, stored):
            return self.make_due(job)
        return self.queue_root(job.id, job)

    cdef int take_wanted(self, Job job, Want want, bytes data) except -1:
        if want.is_tile:
            self.shelf.tile_bytes = guessed(self.shelf.tile_bytes, len(data))
        if not job.take(want, data):
            return self.queue_root(job.id, job)
        return self.make_due(job) if job.pending[want.stretch] <= 0 else 0

    cdef int make_due(self, Job job) except -1:
        if not job.is_due:
            job.is_due = True
            self.due.append(job)
        return 0

    cdef int advance(self, Job job) except -1:
        cdef Want want
        for want in job.wants(self.now, self.cuts) or ():
            want.job, want.size = job, NODE_BYTES if level_of(want.branch) else want.branch.size
            if want.is_tile:
                want.size = self.shelf.tile_bytes
            self.queue(want)
        if not job.cover.is_partial:
            self.histories[job.id] = job.finish()
            del self.jobs[job.id]
        return 0


cdef Py_ssize_t guessed(Py_ssize_t was, Py_ssize_t size) noexcept:
    """It rises at once, and falls slowly."""
    return max(size, (7 * was + size) // 8, <Py_ssize_t>TAIL_BYTES)


def has_keys(Keys keys not None):
    cdef size_t id_
    for id_ in range(keys.keys.index.count):
        if keys.keys.rows[id_] != c.NO_ROW:
            return True
    return False


def next_round(list tasks not None, Py_ssize_t room, bint is_first):
    cdef dict places = {}
    cdef Task task, chosen
    cdef Queue queue, shortest
    for task in tasks:
        if task is None or task.shelf is None:
            raise ValueError("the tasks must be open")
        task.asked = {}
        for shard in task.shards if is_first else ():
            task.asked_of(shard, places)
    while room > 0:
        chosen = shortest = None
        for task in tasks:
            for queue in task.queues.values():
                if shortest is None or task.size_of(queue) < chosen.size_of(shortest):
                    chosen, shortest = task, queue
        if shortest is None:
            break
        while room > 0 and shortest.next < len(shortest.wants):
            room -= chosen.ask_next(shortest, places)
    return places
