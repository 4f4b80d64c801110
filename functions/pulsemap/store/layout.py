"""Divides a record's lists into pages by name, so that a change to one entry rewrites one page.

A page is a range of names and not a hash bucket, so that its statuses are one query.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

from pulsemap.model.base import Paged

P = TypeVar("P", bound=Paged)

PAGE_SIZE = 500  # Names. A page of a check is what one round probes.
PAGE_BYTES = 300_000  # Of JSON, so that a page fits an item even if it does not compress.


class Page(NamedTuple):
    """How the record's own item lists a page, which has the names from `start` to the next page."""

    start: str
    id: str
    size: int  # How many names it has.
    fill: float  # How full it is, by its names or by its bytes.


@dataclass(frozen=True)
class Draft(Generic[P]):
    """A page that is yet to be written."""

    start: str
    content: P
    fill: float


def divided(record: P, starts: Sequence[str]) -> list[P]:
    """Returns a copy of the record for each range of names. The first range has no lower bound."""
    parts: list[dict[str, list[Any]]] = [{field: [] for field in record.LISTS} for _ in starts]
    for field, name in record.LISTS.items():
        for entry in getattr(record, field):
            parts[bisect_right(starts, name(entry), 1) - 1][field].append(entry)
    return [record.model_copy(update={f: tuple(e) for f, e in part.items()}) for part in parts]


def joined(record: P, parts: Sequence[P]) -> P:
    """Returns the record with the entries of the parts in place of its own."""
    lists = {f: tuple(chain.from_iterable(getattr(p, f) for p in parts)) for f in record.LISTS}
    return record.model_copy(update=lists)


def same_entries(one: P, other: P) -> bool:
    return all(getattr(one, field) == getattr(other, field) for field in one.LISTS)


def drafted(content: P, start: str = "") -> Iterator[Draft[P]]:
    """Yields the content as the fewest pages of even size that hold it."""
    names = content.names
    if (fill := len(names) / PAGE_SIZE) <= 1:
        size = len(content.model_dump_json(include=set(content.LISTS), exclude_none=True).encode())
        fill = max(fill, size / PAGE_BYTES) if names else 0
    if (count := min(math.ceil(fill), len(names))) <= 1:
        yield Draft(start, content, fill)
        return
    starts = [start, *(names[len(names) * n // count] for n in range(1, count))]
    for first, part in zip(starts, divided(content, starts), strict=True):
        yield from drafted(part, first)


def merged(
    pages: Sequence[Page | Draft[P]], content_of: Callable[[Page], P]
) -> list[Page | Draft[P]]:
    """Drops the empty pages, and merges the neighbours that would fill only half a page."""

    def content(page: Page | Draft[P]) -> P:
        return page.content if isinstance(page, Draft) else content_of(page)

    kept: list[Page | Draft[P]] = []
    for page in (each for each in pages if each.fill):
        if kept and (fill := kept[-1].fill + page.fill) <= 0.5:
            both = [content(kept[-1]), content(page)]
            kept[-1] = Draft(kept[-1].start, joined(both[0], both), fill)
        else:
            kept.append(page)
    if len(kept) == 1:
        return [Draft("", content(kept[0]), kept[0].fill)]
    return kept
