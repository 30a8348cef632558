# Columns through the Arrow PyCapsule interface.


cdef Column read_slice(c.Slice rows, Type wanted, Memory memory, Memory contents):
    cdef Column column = new_column(rows.count, memory, contents)
    cdef PyThreadState *state = release_gil(rows.count)
    cdef c.Status status = c.read_arrow(&memory.arena, &contents.arena, rows, wanted.parts, &column.vector)
    restore_gil(state)
    return column if succeeded(status) else None


cdef Column read_exported(object array, Type wanted, Memory memory, Memory contents):
    schema_capsule, array_capsule = array.__arrow_c_array__()  # each releases its own when it goes
    cdef c.Slice rows
    rows.schema = <c.ArrowSchema *>PyCapsule_GetPointer(schema_capsule, "arrow_schema")
    rows.array = <c.ArrowArray *>PyCapsule_GetPointer(array_capsule, "arrow_array")
    rows.first = rows.array.offset
    rows.count = rows.array.length
    return read_slice(rows, wanted, memory, contents)


def read_array(array, Type wanted not None, Memory memory not None, Memory contents not None):
    column = read_exported(array, wanted, memory, contents)
    if column is None:
        raise TypeError(f"this array is not in the canonical layout of {wanted.name}")
    return column


@cython.final
cdef class Batch:
    """A table that is one record batch."""

    cdef c.ArrowSchema schema
    cdef c.ArrowArray array

    def __dealloc__(self):
        if self.array.release != NULL:
            self.array.release(&self.array)
        if self.schema.release != NULL:
            self.schema.release(&self.schema)

    @property
    def rows(self):
        return self.array.length

    cpdef Column read(self, str name, Type wanted, Memory memory, Memory contents):
        cdef Py_ssize_t length
        cdef const char *encoded = PyUnicode_AsUTF8AndSize(name, &length)
        cdef int64_t child, found = 0, matches = 0
        for child in range(self.schema.n_children):
            if self.schema.children[child].name and not strcmp(self.schema.children[child].name, encoded):
                found = child
                matches += 1
        if matches != 1 or "\0" in name or wanted.parts.shape == c.MAP_SHAPE:  # a map's keys need checking
            return None
        cdef c.Slice table = c.Slice(&self.schema, &self.array, self.array.offset, self.array.length)
        return read_slice(c.child_slice(table, found, table.first, table.count), wanted, memory, contents)


def open_batch(table):
    capsule = table.__arrow_c_stream__()
    stream = <c.ArrowArrayStream *>PyCapsule_GetPointer(capsule, "arrow_array_stream")
    cdef Batch batch = Batch.__new__(Batch), rest = Batch.__new__(Batch)
    if stream.get_schema(stream, &batch.schema) or strcmp(batch.schema.format, "+s"):
        return None
    if stream.get_next(stream, &batch.array) or batch.array.release == NULL or batch.array.null_count:
        return None
    return None if stream.get_next(stream, &rest.array) or rest.array.release != NULL else batch
