"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5 or 1.2345e3.

A column has one decimal mark. A cell such as 0,5 shows which; one such as 1,234 does not.
"""

from __future__ import annotations

from decimal import Decimal, InvalidOperation

import pyarrow as pa
import pyarrow.compute as pc

from f3l.base.words import show
from f3l.graph import types
from f3l.tables.convert import scalars
from f3l.tables.convert.arrays import try_cast
from f3l.tables.convert.canonical import FLOAT, INT
from f3l.tables.file import option
from f3l.tables.mismatch import Unfit
from f3l.tables.text.spelling import Spelling, each_distinct, first, matches, tidy

_OTHER_MARK = {".": ",", ",": "."}
_GAPS = " '\u00a0\u2009\u202f\u2019"  # spaces and apostrophes, which only ever group thousands
_SIGN = "[-+\u2212]?"
_INFINITY = rf"{_SIGN}(?i:inf|infinity)"
_EITHER_WAY = rf"{_SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}"
_SAMPLE = 1000  # cells, which nearly always settle a column's mark
_SHORTENED = 10**11  # from here on, a spreadsheet saves a whole number with only its first digits


def _number(mark: str) -> str:
    other = _OTHER_MARK[mark]
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{other}{_GAPS}]\d{{3}})+{lakhs}"
    return rf"{_SIGN}(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|{_INFINITY}"


_NUMBER = {mark: _number(mark) for mark in _OTHER_MARK}
ANY_NUMBER = "|".join(_NUMBER.values())


def ints(text: pa.Array, spelling: Spelling) -> pa.Array:
    """Raises `Unfit`."""
    if pc.all(matches(text, r"-?\d{1,18}"), min_count=0).as_py():  # the cast alone would take 0x10
        return text.cast(INT)
    text = tidy(text)
    plain = plain_numbers(text, types.INT, spelling)
    if pc.all(matches(plain, r"-?\d{1,15}(\.0*)?"), min_count=0).as_py():
        return plain.cast(FLOAT).cast(INT)
    if (whole := try_cast(plain, INT)) is not None:
        return whole
    try:
        return each_distinct(plain, _exact_int, INT)
    except Unfit as unfit:
        cell = text[unfit.index].as_py()
        hint = ""
        if spelling.decimal is None and matches(text.slice(unfit.index, 1), _EITHER_WAY)[0].as_py():
            hint = f": if it has thousands, use {option('decimal', _OTHER_MARK[cell[-4]])}"
        raise Unfit(f"{show(cell)} {unfit.reason}{hint}", unfit.index) from None


def floats(text: pa.Array, spelling: Spelling) -> pa.Array:
    """Each is the nearest float. Raises `Unfit`."""
    has_point = spelling.decimal == "." or (
        not spelling.decimal and set(marks_shown(text[:_SAMPLE])) == {"."}
    )
    numbers = try_cast(text, FLOAT) if has_point else None
    if numbers is not None and pc.all(pc.is_finite(numbers)).as_py():
        return numbers
    text = tidy(text)
    numbers = plain_numbers(text, types.FLOAT, spelling).cast(FLOAT)
    overflows = pc.and_not(pc.is_inf(numbers), matches(text, _INFINITY))
    if (index := first(overflows)) is not None:
        raise Unfit(f"{show(text[index].as_py())} is too large for a float", index)
    return numbers


def plain_numbers(text: pa.Array, declared: str, spelling: Spelling) -> pa.Array:
    """Tidy cells as a program would write them. Raises `Unfit`."""
    mark = spelling.decimal or _column_mark(text, declared, spelling)
    if (index := first(matches(text, _NUMBER[mark]), False)) is not None:
        raise _not_a_number(text, index, declared, mark)
    extras = f"[{_OTHER_MARK[mark]}{_GAPS}]|^[+]"
    if pc.any(pc.match_substring_regex(text, f"{extras}|\u2212")).as_py():
        text = pc.replace_substring(pc.replace_substring_regex(text, extras, ""), "\u2212", "-")
    return text if mark == "." else pc.replace_substring(text, ",", ".")


def exact(plain: str) -> Decimal:
    try:
        return Decimal(plain)
    except InvalidOperation:  # an exponent of twenty digits
        return Decimal("inf")


def marks_shown(text: pa.Array) -> dict[str, int]:
    """Each decimal mark without which some cell would be no number, with the first such cell."""
    fits = {mark: matches(text, pattern) for mark, pattern in _NUMBER.items()}
    places = {mark: first(pc.and_not(fits[mark], fits[other])) for mark, other in _OTHER_MARK.items()}
    return {mark: index for mark, index in places.items() if index is not None}


def _column_mark(text: pa.Array, declared: str, spelling: Spelling) -> str:
    if signs := marks_shown(text[:_SAMPLE]) or marks_shown(text):
        return min(signs, key=signs.__getitem__)
    index = first(matches(text, _EITHER_WAY))
    if index is None:
        return "."
    cell = text[index].as_py()
    written, nearby = cell[-4], set(spelling.marks_nearby())
    # Semicolons are the mark of a locale with decimal commas. Elsewhere a point is the rule.
    if spelling.separator == ";":
        if len(nearby) == 1:
            return nearby.pop()
    elif nearby == {"."} or (not nearby and (written == "." or declared == types.INT)):
        return "."
    elif nearby == {written}:
        return ","
    raise Unfit(
        f"{show(cell)} may be {cell.replace(written, '')} or have three decimals: "
        f"use {option('decimal', _OTHER_MARK[written])} for the first, "
        f"and {option('decimal', written)} for the second",
        index,
    )


def _not_a_number(text: pa.Array, index: int, declared: str, mark: str) -> Unfit:
    shown, other = show(text[index].as_py()), _OTHER_MARK[mark]
    if matches(text.slice(index, 1), _NUMBER[other])[0].as_py():
        return Unfit(
            f'{shown} is not a number in a column whose decimal mark is "{mark}": '
            f"mend the cell, or use {option('decimal', other)}",
            index,
        )
    return Unfit(f"{shown} is not {scalars.named(declared)}: write a plain number", index, is_unreadable=True)


def _exact_int(plain: str) -> int:
    """The reason that it raises has no subject, since the user wrote the number another way."""
    number = exact(plain)
    if not -(2**63) <= number < 2**63:
        raise Unfit("does not fit the 64 bits of an int")
    if number != number.to_integral_value():
        raise Unfit("is not a whole number, so not an int")
    size = number.copy_abs()
    is_shortened = size >= _SHORTENED and len(number.as_tuple().digits) <= number.adjusted()
    if is_shortened or (size > scalars.EXACT_FLOATS and not plain.lstrip("-").isdigit()):
        raise Unfit("was saved as a float and may have lost digits: export the column as whole numbers")
    return int(number)
