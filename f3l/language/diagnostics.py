"""Problems, as the compiler's passes raise them, and the diagnostics that they become."""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Collection

from f3l.base.errors import Diagnostic
from f3l.base.words import printable
from f3l.language.lexer import Place

_LONGEST_NAME = 80
_CONTEXT = 100  # characters shown on either side of the caret
_FEW_NAMES = 100
_MOST_COMPARISONS = 500_000


class Problem(Exception):
    """An error at a place. One that only follows from another declaration's has that as its `root`."""

    def __init__(self, message: str, place: Place, root: Problem | None = None) -> None:
        self.message = message
        self.place = place
        self.root = root

    def passed_on(self, declaration: str, place: Place) -> Problem:
        """The problem of whatever uses, at `place`, the declaration that has this one."""
        if self.root is not None:
            return Problem(self.message, place, self.root)
        return Problem(f"depends on {declaration}, which fails at {self.place}: {self.message}", place, self)

    def diagnostic(self, feature: str | None) -> Diagnostic:
        excerpt = _excerpt(self.place)
        if self.root is not None:
            excerpt += f"\n{printable(str(self.root.place))}: note: the cause is here\n"
            excerpt += _excerpt(self.root.place)
        message = printable(self.message + _comment_hint(self.place))
        return Diagnostic(feature, self.place.passage.file.name, *self.place.position(), message, excerpt)


class Speller:
    """Suggests near names. Long lists of names are searched only so many times in one build.

    Otherwise a catalog in which every feature has an unknown name would take quadratic time.
    """

    def __init__(self) -> None:
        self._comparisons = 0

    def hint(self, name: str, *known: Collection[str], but: str = "") -> str:
        """`; did you mean 'x'?`, or nothing where no known name is near."""
        self._comparisons += sum(len(names) for names in known if len(names) > _FEW_NAMES)
        searched = (
            names for names in known if len(names) <= _FEW_NAMES or self._comparisons <= _MOST_COMPARISONS
        )
        return suggestion(name, [other for names in searched for other in names if other != but])


def suggestion(name: str, known: Collection[str]) -> str:
    if len(name) > _LONGEST_NAME:
        return ""
    folded = {other.lower(): other for other in sorted(known) if other != name}
    near = difflib.get_close_matches(name.lower(), folded, n=1, cutoff=0.66)
    return f"; did you mean {quoted(folded[near[0]])}?" if near else ""


def quoted(text: str) -> str:
    return f"'{text}'" if len(text) <= _LONGEST_NAME else f"'{text[:_LONGEST_NAME]}...'"


def _comment_hint(place: Place) -> str:
    """`//` and `--` are operators, so another language's comment fails only at one of its words."""
    start, column = place.span()[0], place.position()[1]
    before = place.passage.file.text[start - column + 1 : start] if column <= _CONTEXT else ""
    return "; a comment starts with '#'" if before.lstrip().startswith(("// ", "-- ")) else ""


def _excerpt(place: Place) -> str:
    """The source line, cut short where it is long, over a caret."""
    text = place.passage.file.text
    start, end = place.span()
    line, column = place.position()
    before = text[start - min(column - 1, _CONTEXT) : start]
    rest = text[start : start + _CONTEXT + 1].partition("\n")[0]
    if column - 1 > _CONTEXT:
        before = "..." + before
    if len(rest) > _CONTEXT:
        rest = rest[:_CONTEXT] + "..."
    carets = "^" * max(1, _width(_shown(rest[: end - start])))
    gutter = f"{line:5} | "
    return f"{gutter}{_shown(before + rest)}\n{'| ':>{len(gutter)}}{' ' * _width(_shown(before))}{carets}"


def _shown(text: str) -> str:
    return printable(text.replace("\t", "    "))


def _width(text: str) -> int:
    """In a terminal's cells."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(char) else 2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
    )
