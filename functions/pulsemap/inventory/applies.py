"""Begins and ends an apply, which makes a change of several resources one step.

Each spec that an apply writes names the apply, and carries the previous version. Readers use the
previous version while the apply is open, so the one write that ends it puts everything in force.
"""

import uuid
from collections import defaultdict
from collections.abc import Callable, Set
from dataclasses import dataclass

from pulsemap.context import Context
from pulsemap.model.duration import timestamp
from pulsemap.model.records.applies import Applies, OpenApply
from pulsemap.model.records.declared import Declared
from pulsemap.store.partition import retrying
from pulsemap.store.table import Snapshot

_RACES = 20  # Attempts. Each lost race means that another apply has made progress.
_LONGEST = 24 * 3600  # Seconds after which an open apply that no spec names is forgotten.
_LONGEST_PAUSE = 60  # Seconds between two writes of an apply that is still running.


class Superseded(Exception):
    """Two applies were writing the same resources."""

    def __init__(self) -> None:
        super().__init__("another apply has changed some of these resources meanwhile")


def begin(context: Context, who: str, superseding: Set[str], in_use: Set[str]) -> str:
    """Opens an apply, and returns its id.

    The open applies in `superseding` are stopped from ending, because the new apply overwrites some
    of their specs and only a part would come into force. Specs still name the applies in `in_use`.
    """
    now = context.clock()
    new = OpenApply(id=uuid.uuid4().hex[:12], by=who, started_at=now)

    def opened(applies: Applies) -> Applies:
        if not superseding <= applies.open_ids:
            raise Superseded
        others = (
            each.revised(superseded=each.superseded or each.id in superseding)
            for each in applies.open
            if each.id in in_use or (each.id != new.id and now - each.started_at < _LONGEST)
        )
        return applies.revised(open=(*others, new))

    _update(context, opened)
    return new.id


def end(context: Context, apply: str) -> None:
    def ended(applies: Applies) -> Applies:
        if any(each.id == apply and each.superseded for each in applies.open):
            raise Superseded
        others = tuple(each for each in applies.open if each.id != apply)
        return Applies(ended=applies.ended + 1, open=others)

    _update(context, ended)


@dataclass(frozen=True)
class Unfinished:
    text: str
    hint: str
    abandoned: bool


def unfinished_applies(snapshot: Snapshot, now: float) -> list[Unfinished]:
    """Returns the open applies that have written specs which are not yet in force."""
    waiting: dict[str | None, list[Declared]] = defaultdict(list)
    for row in snapshot.rows:
        waiting[row.value.apply].append(row.value)

    def described(apply: OpenApply, specs: list[Declared]) -> Unfinished:
        last_write = max(apply.started_at, *(each.updated_at for each in specs))
        abandoned = apply.superseded or now - last_write > _LONGEST_PAUSE
        what = specs[0].resource.ref.title + (f" and {len(specs) - 1} more" if specs[1:] else "")
        return Unfinished(
            f"An apply by {apply.by}, begun at {timestamp(apply.started_at)}, "
            f"{'was abandoned' if abandoned else 'has not finished'}. Its changes to {what} are "
            "not in force",
            "Run it again." if abandoned else "If it was cut off, run it again.",
            abandoned,
        )

    return [described(each, waiting[each.id]) for each in snapshot.applies.open if waiting[each.id]]


def repair(context: Context) -> None:
    """Restores the list of open applies from its copy, or the copy from the list."""
    _update(context, lambda applies: applies)


def _update(context: Context, change: Callable[[Applies], Applies]) -> None:
    """Writes the list and its copy in one transaction, so that either can stand for the other."""

    def attempt() -> None:
        table, key = context.table.tolerant(), Applies().key
        row, copy = (each.rows().get(key) for each in (table.applies, table.applies_copy))
        over = row or table.applies.unreadable.get(key)
        over_copy = copy or table.applies_copy.unreadable.get(key)
        stored = [each.value if each else Applies() for each in (row, copy)]
        new = change(row.value if row else table.read_applies())
        if stored != [new, new] or (over and not row):
            table.applies.put_with(new, over, table.applies_copy, [(new, over_copy)])

    retrying(attempt, _RACES)
