"""The bytes of a text file, as UTF-8."""

from __future__ import annotations

import codecs
import re

from f3l.base.errors import InputError
from f3l.base.words import show
from f3l.tables.file import option
from f3l.tables.files.local import LocalFile, line_at

_MARKS = (  # UTF-32's starts with UTF-16's
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
# Western text has an accent here and there. Other scripts fill whole words with such bytes.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\x81\x8d\x8f\x90\x9d]")


def to_utf8(data: bytes, file: LocalFile) -> bytes:
    """Without a byte-order mark, which outranks the `encoding` option. Raises `InputError`."""
    marked = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    known = marked or file.options.encoding or _unmarked_utf16(data)
    if known is None and data.isascii():
        return data
    try:
        text = data.decode(known or "utf-8")
        return (data if known is None else text.encode()).removeprefix(codecs.BOM_UTF8)
    except UnicodeDecodeError as error:
        if known is None:
            return _from_western(data, error.start, file)
        before = data[: error.start].decode(known, "replace").encode(errors="replace")
        raise _undecodable(file, line_at(before, len(before)), data[error.start], known) from None
    except UnicodeError:  # from the odd codec that names no place
        raise InputError(f"{file.label} is not text in the encoding {known}") from None


def _unmarked_utf16(data: bytes) -> str | None:
    """In UTF-16, every other byte of a header is zero."""
    start = data[:64]
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) * 4 <= len(start) or min(even, odd) * 8 > len(start):
        return None
    return "utf-16-be" if even > odd else "utf-16-le"


def _from_western(data: bytes, position: int, file: LocalFile) -> bytes:
    line = line_at(data, position)
    has_utf8 = not data.decode(errors="ignore").isascii()  # which Windows-1252 would garble
    if has_utf8 or _NOT_WESTERN.search(data):
        raise _undecodable(file, line, data[position], "UTF-8")
    before = re.split(rb"[\s,;\"]", data[max(position - 20, 0) : position])[-1]
    after = re.split(rb"[\s,;\"]", data[position : position + 20])[0]
    file.warn(
        line,
        f"not UTF-8, so read as Windows-1252, which gives {show((before + after).decode('cp1252'))}. "
        f"Confirm it, or name another encoding, with {option('encoding', 'cp1252')}",
    )
    return data.decode("cp1252").encode()


def _undecodable(file: LocalFile, line: int, byte: int, encoding: str) -> InputError:
    return file.fault(
        line,
        f"the byte 0x{byte:02x} is not {encoding}: save the file as UTF-8, "
        f"or name its encoding, as in {option('encoding', 'cp1251')}",
    )
