# Columns of scalars as a store keeps them, in the order of their rows: read once, and joined as chunks merge.

cdef object NAIVE_EPOCH = datetime(1970, 1, 1), MICROSECOND = timedelta(microseconds=1)
cdef object MOST_MICROSECONDS = (2**63 - 1) // 1000


cdef Column read_datetimes(list values, Memory memory):
    cdef list ticks = []
    for value in values:
        if type(value) is not datetime:
            return None
        zone = value.tzinfo
        if zone is not None and type(zone) is not timezone and type(zone) is not ZoneInfo:
            return None
        microseconds = (value - (NAIVE_EPOCH if zone is None else EPOCH)) // MICROSECOND
        if abs(microseconds) > MOST_MICROSECONDS:
            return None
        ticks.append(microseconds * 1000)
    return read_sequence(ticks, c.single(c.INT_SCALAR), memory, memory)


cdef Column read_scalars(object table, str name, Type wanted, Memory memory):
    cdef Column column
    cdef size_t row
    # Only the general conversions warn of epoch numbers in the wrong unit.
    if wanted.parts.shape != c.SINGLE_SHAPE or "(" in wanted.name:
        return None
    if type(table) is Batch:
        column = (<Batch>table).read(name, wanted, memory, memory)
    elif (values := (<dict?>table).get(name)) is None:
        return None
    elif type(values) is not list:
        column = read_exported(values, wanted, memory, memory)
    elif wanted.parts.item == c.TIME_SCALAR:
        column = read_datetimes(values, memory)
    else:
        column = read_sequence(values, wanted.parts, memory, memory)
    if column is not None and wanted.parts.item == c.TIME_SCALAR:
        for row in range(column.count):
            if column.vector.words[row].integer == INT64_MIN:  # NaT
                return None
    return column


def plain_scalars(table, columns):
    cdef Memory memory = Memory.__new__(Memory)
    cdef dict found = {}
    for declared in columns:
        name, spelled = declared
        column = read_scalars(table, name, type_of(spelled), memory)
        if column is not None:
            found[declared] = column
    return found


cpdef Column join_scalars(list columns, Memory memory, Memory scratch):
    if not columns or memory is None or scratch is None:
        raise ValueError("there is nothing to join, or nowhere to put it")
    cdef c.Mark mark = scratch.arena.top
    cdef c.Piece *pieces = <c.Piece *>scratch.allocate(len(columns) * sizeof(c.Piece), 8)
    cdef size_t piece_count = 0, count = 0
    cdef Column column
    for column in columns:
        if column is None or column.vector.kind == c.KIND_COLLECTION:
            raise ValueError("only columns of scalars can be joined")
        pieces[piece_count] = c.Piece(&column.vector, column.count)
        if column.vector.kind != pieces[0].vector.kind:
            raise ValueError("only columns of one kind can be joined")
        piece_count += 1
        count += column.count
    cdef Column joined = new_column(count, memory, memory)
    cdef PyThreadState *state = release_gil(count)
    status = c.join_pieces(&memory.arena, &scratch.arena, pieces, piece_count, count, &joined.vector)
    restore_gil(state)
    succeeded(status)
    c.rewind_to(&scratch.arena, mark)
    return joined


def join_common(list tables):
    cdef Memory memory = Memory.__new__(Memory), scratch = Memory.__new__(Memory)
    cdef dict joined = {}
    for declared in list(tables[len(tables) - 1]) if tables else ():
        columns = [(<dict?>table).get(declared) for table in tables]
        for column in columns:
            if type(column) is not Column:
                break
        else:
            joined[declared] = join_scalars(columns, memory, scratch)
    return joined


def export_scalars(Column column not None):
    if column.vector.kind != c.KIND_FLOAT:
        is_text = column.vector.kind == c.KIND_TEXT
        return export(&column.vector, column.count, c.single(c.STR_SCALAR if is_text else c.INT_SCALAR))
    reals = empty_array(column.count, np.float64)  # not by `export`, which drops the sign of zero
    memcpy(data_of(reals), column.vector.words, column.count * sizeof(c.Word))
    return np.isnan(reals), reals
