"""Finds odd characters that come with text pasted from a web page, a chat or a word processor."""

import re
from collections.abc import Iterator
from typing import Any
from unicodedata import normalize

from pulsemap.manifests.problems import Unparsable
from pulsemap.manifests.templates import FREE_TEXT
from pulsemap.model.base import fold
from pulsemap.model.explain import named

# These are the contents of character classes. The first has control and zero-width characters.
_UNSEEN = (
    r"\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u180e\u200b-\u200f\u2028-\u202e\u2060-\u2069"
    r"\ufe00-\ufe0f\ufeff\ufffc\ufffe\uffff"
)
_SPACES = r"\xa0\u1680\u2000-\u200a\u202f\u205f\u2800\u3000\u3164"  # Blanks other than a space.
_QUOTES = r"\u2018-\u201f\xab\xbb\u2033"  # Curly quotes, guillemets and the double prime.
_DASHES = r"\u2010-\u2015\u2212\u2022"  # Dashes, the minus sign and the bullet.
_WIDE = r"\uff01-\uff5e\ufe55\u2236"  # Full-width ASCII, and characters that look like a colon.
_ODD = f"{_UNSEEN}{_SPACES}{_QUOTES}{_DASHES}{_WIDE}"
ODD = re.compile(f"[{_ODD}]")
_HIDDEN = re.compile(f"[{_UNSEEN}{_SPACES}]")  # Matches what a reader cannot see.
# Matches any odd character at a value's start, an unseen or wide one anywhere, and an odd space
# at the end or after ':' or '-'. Between words, an odd space, quote or dash may be intended.
_ODD_IN_A_VALUE = re.compile(f"^[{_ODD}]|[{_UNSEEN}{_WIDE}]|[{_SPACES}]$|(?<=[:-])[{_SPACES}]")
# For each class of character, the text that was probably intended, and the hint.
_MEANT = {
    re.compile(f"[{_UNSEEN}]"): ("", "Remove it."),
    re.compile(f"[{_SPACES}]"): (" ", "Type a plain space instead."),
    re.compile(r"[\u2018-\u201b]"): ("'", "Type a straight quote instead."),
    re.compile(f"[{_QUOTES}]"): ('"', "Type a straight quote instead."),
    re.compile(f"[{_DASHES}]"): ("-", "Type a hyphen instead."),
    re.compile("[\uff1a\ufe55\u2236]"): (": ", "Type a plain colon and a space instead."),
    re.compile("\t"): (" ", "Indent with spaces."),
}


def meant(character: str) -> tuple[str, str]:
    """Returns the plain text that an odd character stands for, and a hint."""
    plain = normalize("NFKC", character)
    found = (answer for pattern, answer in _MEANT.items() if pattern.match(character))
    return next(found, (plain, f"Type {plain!r} instead."))


def place(text: str, index: int) -> tuple[int, int]:
    """Returns the line and the column of an index, as an editor counts them."""
    return text.count("\n", 0, index) + 1, index - text.rfind("\n", 0, index)


def blame(text: str, index: int, line: int = 0) -> Unparsable:
    """Returns the error for the misplaced character at `index`. `line` saves counting lines."""
    line, column = (line, index - text.rfind("\n", 0, index)) if line else place(text, index)
    if text.startswith(("```", "~~~"), index):
        cause = f"column {column} holds a Markdown code fence ({text[index] * 3})"
        return Unparsable(line, cause, "Keep only what is between the fences.")
    return Unparsable(line, f"column {column} holds {named(text[index])}", meant(text[index])[1])


class Lookout:
    """Finds an odd character that parses, but makes a key or a value differ from how it looks.

    A character counts as intended if it is written as an escape, if it stands among the letters of
    another script, or if it is visible and in double quotes.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._first: dict[tuple[int, str], int] = {}  # The index of each character on each line.
        if text.isascii():
            return
        line, quoted = 1, False
        # Visit each quote, newline and odd character. Escapes are matched only to skip them.
        for match in re.finditer(rf'\\["\\]|["\n{_ODD}]', text):
            if match[0] == "\n":
                line, quoted = line + 1, False
            elif match[0] == '"':
                quoted = not quoted
            elif (_HIDDEN if quoted else ODD).match(match[0]):
                self._first.setdefault((line, match[0]), match.start())

    def inspect(self, data: Any, line: int) -> Unparsable | None:
        if not self._first:
            return None
        for at, character in _odd(data, line):
            for key in ((at, character), (at + 1, character)):  # A value may follow its key's line.
                if key in self._first:
                    error = blame(self._text, self._first[key], key[0])
                    error.hint += f" To keep it, write \\u{ord(character):04x} in double quotes."
                    return error
        return None


def _odd(data: Any, line: int, pattern: re.Pattern[str] = ODD) -> Iterator[tuple[int, str]]:
    if isinstance(data, str):
        if not data.isascii() and (match := pattern.search(data)) and ODD.sub("", data).isascii():
            yield line, match[0]
    elif isinstance(data, dict | list):
        for step, value in data.items() if isinstance(data, dict) else enumerate(data):
            at = getattr(data, "lines", {}).get(step, line)
            yield from _odd(step, at)
            if fold(step) not in FREE_TEXT and step != "status":  # A status is not input.
                yield from _odd(value, at, _ODD_IN_A_VALUE)
