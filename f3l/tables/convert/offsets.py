"""Arrow's usual text and lists have 32-bit offsets, which span 2 GiB of text, or 2**31 items."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa


def concatenate(arrays: Sequence[pa.Array]) -> pa.Array:
    """Arrays of one type, but for the width of their offsets. It has 64-bit offsets only where it must."""
    try:
        return pa.concat_arrays(arrays)
    except (pa.ArrowInvalid, pa.ArrowCapacityError):
        return pa.concat_arrays([array.cast(widened(array.type)) for array in arrays])


def in_one_chunk(array: pa.ChunkedArray) -> pa.Array:
    if array.num_chunks > 1:
        return concatenate(array.chunks)
    return array.chunk(0) if array.num_chunks else array.combine_chunks()


def widened(type_: pa.DataType) -> pa.DataType:
    """The same type with 64-bit offsets at every depth. Arrow has no such map, so only its parts change."""

    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(widened(field.type))

    if pa.types.is_map(type_):
        return pa.map_(inner(type_.key_field), inner(type_.item_field), type_.keys_sorted)
    if pa.types.is_list(type_) or pa.types.is_large_list(type_):
        return pa.large_list(inner(type_.value_field))
    if pa.types.is_fixed_size_list(type_):
        return pa.list_(inner(type_.value_field), type_.list_size)
    if pa.types.is_struct(type_):
        return pa.struct(map(inner, type_))
    if pa.types.is_dictionary(type_):
        return pa.dictionary(type_.index_type, widened(type_.value_type), type_.ordered)
    if pa.types.is_string(type_):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary(type_) else type_
