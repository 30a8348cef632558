# Columns from Python's own values and NumPy's. Only what is plainly of the declared type is taken here.
# All else is left to the general conversions, which also say what is wrong with a value.

cdef dict SCALARS = {
    "bool": c.BOOL_SCALAR,
    "int": c.INT_SCALAR,
    "float": c.FLOAT_SCALAR,
    "str": c.STR_SCALAR,
    "time": c.TIME_SCALAR,
    "null": c.FLOAT_SCALAR,
}
cdef int64_t MOST_EXACT = 1 << 53
cdef object NUMPY_ARRAY = np.ndarray, NUMPY_INT = np.int64, NUMPY_FLOAT = np.float64, NUMPY_TEXT = np.str_
cdef object NUMPY_TIMES = np.dtype("datetime64[ns]")


@cython.final
cdef class Type:
    """A type as the language spells it."""

    cdef c.Type parts
    cdef readonly str name
    cdef readonly int kind

    def __init__(self, str name):
        shape, _, inner = name.rstrip("]").rpartition("[")
        scalars = [SCALARS[scalar.partition("(")[0]] for scalar in inner.split(", ")]
        self.parts.shape = {"": c.SINGLE_SHAPE, "list": c.LIST_SHAPE, "map": c.MAP_SHAPE}[shape]
        self.parts.key = scalars[0]
        self.parts.item = scalars[len(scalars) - 1]
        self.name = name
        self.kind = c.kind_of(self.parts)


cdef dict TYPES = {}


cpdef Type type_of(str name):
    return TYPES.get(name) or TYPES.setdefault(name, Type(name))


@cython.final
@cython.no_gc
cdef class Column:
    cdef c.Vector vector
    cdef readonly size_t count
    cdef Memory memory, contents  # of the vector, and of the texts and collections that it points at
    cdef object owner  # or else of both

    def first_null(self):
        cdef size_t row
        if self.vector.nulls != NULL:
            for row in range(self.count):
                if self.vector.nulls[row]:
                    return row
        return None


cdef Column new_column(size_t count, Memory memory, Memory contents):
    if count >= UINT32_MAX:
        raise MemoryError("a table may have at most 4,294,967,294 rows")
    cdef Column column = Column.__new__(Column)
    column.count = count
    column.memory = memory
    column.contents = contents
    return column


cdef bint read_text(object text, Memory contents, c.Word *word) except -1:
    cdef Py_ssize_t length
    cdef const char *data
    try:
        data = PyUnicode_AsUTF8AndSize(text, &length)
    except UnicodeEncodeError:
        return False
    word.text = c.write_text(contents.allocate(sizeof(c.Text) + length, 8), data, length)
    return True


cdef bint read_list(object items, c.Scalar item, Memory contents, c.Word *word) except -1:
    cdef Column column = read_sequence(items, c.single(item), contents, contents)
    if column is None:
        return False
    cdef c.Collection *collection = <c.Collection *>contents.allocate(sizeof(c.Collection), 8)
    memset(collection, 0, sizeof(c.Collection))
    collection.length = column.count
    collection.items = column.vector
    word.collection = collection
    return True


cdef bint read_map(dict entries, c.Type wanted, Memory contents, c.Word *word) except -1:
    cdef c.Word keys
    if wanted.key != c.INT_SCALAR and wanted.key != c.STR_SCALAR:
        return False
    for key in entries:
        if type(key) is not (int if wanted.key == c.INT_SCALAR else str):
            return False
    ordered = sorted(entries)
    if not read_list(ordered, wanted.key, contents, &keys):
        return False
    if not read_list([entries[key] for key in ordered], wanted.item, contents, word):
        return False
    (<c.Collection *>word.collection).keys = keys.collection.items
    return True


cdef bint read_object(object given, c.Type wanted, Memory contents, c.Value *value) except -1:
    cdef int overflows = 0
    cdef object kind = type(given)
    value.null = given is None
    if value.null:
        return True
    if wanted.shape == c.LIST_SHAPE:
        return read_list(given, wanted.item, contents, &value.word)
    if wanted.shape == c.MAP_SHAPE:
        return kind is dict and read_map(given, wanted, contents, &value.word)
    if wanted.item == c.STR_SCALAR:
        return (kind is str or kind is NUMPY_TEXT) and read_text(given, contents, &value.word)
    if wanted.item == c.BOOL_SCALAR:
        value.word.real = given is True
        return kind is bool
    if wanted.item == c.FLOAT_SCALAR and (kind is float or kind is NUMPY_FLOAT):
        value.word.real = given
        return True
    if wanted.item == c.TIME_SCALAR or not (kind is int or kind is NUMPY_INT):
        return False
    cdef int64_t integer = PyLong_AsLongLongAndOverflow(given, &overflows)
    if wanted.item == c.FLOAT_SCALAR:
        value.word.real = integer
        return not overflows and -MOST_EXACT <= integer <= MOST_EXACT
    value.word.integer = integer
    return not overflows


cdef void copy_numbers(c.Word *words, const Py_buffer *buffer) noexcept:
    """They have eight bytes each, or are floats of four. They need not be aligned."""
    cdef const char *data = <const char *>buffer.buf
    cdef Py_ssize_t row, count = buffer.shape[0], stride = buffer.strides[0]
    cdef float narrow
    if buffer.itemsize == sizeof(narrow):
        for row in range(count):
            memcpy(&narrow, data + row * stride, sizeof(narrow))
            words[row].real = narrow
    elif stride == sizeof(c.Word) and count:
        memcpy(words, data, count * stride)
    else:
        for row in range(count):
            memcpy(words + row, data + row * stride, sizeof(c.Word))


cdef Column read_numpy(object array, c.Type wanted, Memory memory):
    cdef bint is_int = wanted.item == c.INT_SCALAR
    if wanted.shape != c.SINGLE_SHAPE or not (is_int or wanted.item == c.FLOAT_SCALAR):
        return None
    if array.dtype.kind not in "if":  # some dtypes have no buffer
        return None
    cdef Py_buffer buffer
    cdef Column column
    PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS_RO)
    try:
        if buffer.ndim != 1 or buffer.format[1]:
            return None
        if not (buffer.format[0] in b"lq" and buffer.itemsize == 8 if is_int else buffer.format[0] in b"df"):
            return None
        column = new_column(buffer.shape[0], memory, None)
        column.vector = memory.new_vector(c.kind_of(wanted), column.count)
        column.vector.nulls = NULL
        copy_numbers(column.vector.words, &buffer)
        return column
    finally:
        PyBuffer_Release(&buffer)


cdef Column read_numpy_rows(object array, c.Scalar item, Memory memory, Memory contents):
    """A list for each row of a matrix, such as the candidates' embeddings."""
    cdef Column items = read_numpy(array.ravel(), c.single(item), contents)
    if items is None:
        return None
    cdef Column column = new_column(len(array), memory, contents)
    cdef size_t row, length = array.shape[1]
    cdef c.Collection *lists = <c.Collection *>contents.allocate(column.count * sizeof(c.Collection), 8)
    memset(lists, 0, column.count * sizeof(c.Collection))
    column.vector = memory.new_vector(c.KIND_COLLECTION, column.count)
    column.vector.nulls = NULL
    for row in range(column.count):
        lists[row].length, lists[row].items = length, items.vector
        lists[row].items.words += row * length
        column.vector.words[row].collection = lists + row
    return column


cdef Column read_numpy_times(object array, Memory memory):
    cdef Column column = read_numpy(array.view(NUMPY_INT), c.single(c.INT_SCALAR), memory)
    cdef size_t row
    if column is not None:
        for row in range(column.count):
            if column.vector.words[row].integer == INT64_MIN:  # NaT
                return None
    return column


cdef Column read_sequence(object values, c.Type wanted, Memory memory, Memory contents):
    if type(values) is NUMPY_ARRAY:
        if wanted.shape == c.SINGLE_SHAPE and wanted.item == c.TIME_SCALAR and values.dtype == NUMPY_TIMES:
            return read_numpy_times(values, memory)
        if wanted.shape == c.LIST_SHAPE and values.ndim == 2:
            return read_numpy_rows(values, wanted.item, memory, contents)
        return read_numpy(values, wanted, memory)
    if type(values) is not list and type(values) is not tuple:
        return None
    cdef tuple items = tuple(values)  # which nobody can shorten meanwhile
    cdef Column column = new_column(len(items), memory, contents)
    cdef c.Value value
    cdef bint any_null = False
    cdef size_t row
    column.vector = memory.new_vector(c.kind_of(wanted), column.count)
    for row in range(column.count):
        if not read_object(items[row], wanted, contents, &value):
            return None
        c.put(&column.vector, row, value)
        any_null |= value.null
    if not any_null:
        column.vector.nulls = NULL
    return column


def read_values(values, Type wanted not None, Memory memory not None, Memory contents not None):
    return read_sequence(values, wanted.parts, memory, contents)
