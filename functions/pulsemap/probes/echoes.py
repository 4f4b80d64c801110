"""Redacts a secret from a server's reply, for probes that send a secret and show the reply.

A server seldom echoes a secret as it got it. It shortens it, quotes it, changes its case or encodes
it. So only letters and digits are compared, and a short run of them is enough.
"""

import json
import re
from base64 import b64encode
from collections.abc import Iterator
from itertools import groupby
from urllib.parse import quote

_LONGEST = 1000  # Characters of the text to search. A verdict's output is cut shorter still.
_PIECE = 6  # Characters in a row that count as an echo. Shorter runs occur by chance.
_SHORTEST = 4  # A secret with fewer letters and digits is found only as it is.
_LETTER = re.compile(r"[^\W_]")


def without(secret: str, text: str, instead: str) -> str:
    """Returns the text with `instead` in place of each stretch that echoes the secret."""
    if not secret:
        return text
    text = text[:_LONGEST]
    places, letters = [each.start() for each in _LETTER.finditer(text)], _letters(text)
    echoed = set[int]()
    for start in range(len(text)):
        if text.startswith(secret, start):
            echoed.update(range(start, start + len(secret)))
    for form, size in _forms(secret):
        for start in range(len(letters) - size + 1):
            if letters[start : start + size] in form:
                echoed.update(range(places[start], places[start + size - 1] + 1))
    for word in re.finditer(r"[^\W_]+", text):  # Hide whole words, as a match may miss the ends.
        if not echoed.isdisjoint(span := range(*word.span())):
            echoed.update(span)
    runs = groupby(range(len(text)), echoed.__contains__)
    return "".join(instead if is_echo else "".join(text[i] for i in run) for is_echo, run in runs)


def _forms(secret: str) -> Iterator[tuple[str, int]]:
    """Yields the letters of each way to write the secret, and how many in a row are a match."""
    raw = secret.encode(errors="replace")
    escaped = quote(raw), quote(raw, safe=""), json.dumps(secret), repr(raw)[1:]
    forms = dict.fromkeys([secret, *escaped], _PIECE)
    forms[raw.hex()] = 2 * _PIECE
    # Base64 depends on where in a longer text the secret begins.
    forms |= {b64encode(raw[skipped:]).decode(): _PIECE * 4 // 3 for skipped in range(3)}
    for form, size in forms.items():
        if len(letters := _letters(form)) >= _SHORTEST:
            yield letters, min(size, len(letters))


def _letters(text: str) -> str:
    return "".join(each.lower()[0] for each in _LETTER.findall(text))
