"""Starts and ends maintenance, pins and freezes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from pulsemap.aws import batched
from pulsemap.context import Context
from pulsemap.history import events
from pulsemap.history.recorder import record_done
from pulsemap.model.duration import timestamp
from pulsemap.model.records.override import Override, OverrideType, Recheck, Turn
from pulsemap.store.items import Unreadable
from pulsemap.store.partition import Conflict, Row, retrying
from pulsemap.store.table import Table

_AT_ONCE = 99  # A transaction takes 100 items, and one is the turn.
_TURNS = 200  # Attempts. Each lost race means that another command has made progress.


def start_all(
    context: Context, overrides: Sequence[Override], admit: Callable[[], None] | None = None
) -> list[Override]:
    """Starts overrides, and returns those in force that they replace.

    `admit` raises if they may not start. It is called again if anyone has meanwhile changed an
    override of these subjects, or has started another that has an `admit`.
    """
    waiting, old = batched(overrides, _AT_ONCE), dict[str, Override]()

    def read(table: Table) -> dict[str, Row[Override] | Unreadable]:
        rows = table.overrides.among([each.key for batch in waiting for each in batch])
        old.update({k: e.value for k, e in rows.items() if e.value.until > overrides[0].since})
        return {**rows, **table.overrides.unreadable}

    def in_turn(admit: Callable[[], None]) -> None:
        table, turn = context.table.tolerant(), Turn(subject=waiting[0][0].subject)
        last, stored = table.turns.stored(turn.key), read(table)
        admit()
        while waiting:
            puts = [(each, stored.get(each.key)) for each in waiting[0]]
            last = table.turns.put_with(turn, last, table.overrides, puts)
            _record_starts(context, waiting.pop(0), old)

    if admit and waiting:
        retrying(partial(in_turn, admit), _TURNS)
    else:
        read(context.table.tolerant())
        for override in overrides:
            context.table.overrides.set(override)
            _record_starts(context, [override], old)
    return [*old.values()]


def _record_starts(context: Context, started: Sequence[Override], old: dict[str, Override]) -> None:
    happened = []
    for new in started:
        how = f"until {timestamp(new.until)}" + (", putting back" if new.put_back else "")
        detail = f"{new.reason} ({how})" if new.reason else how
        if new.key in old and old[new.key].type is not new.type:
            happened.append(events.of_override(old[new.key], "ended", new.since, new.by))
        happened.append(events.of_override(new, "started", new.since, new.by, detail))
    record_done(context, happened)


def end(context: Context, subject: str, type_: OverrideType, by: str, reason: str) -> bool:
    """Ends an override, and returns whether there was one. An unreadable item counts as a match."""
    overrides, now = context.table.tolerant().overrides, context.clock()
    row = overrides.row(subject)
    found = row if row and row.value.type is type_ else overrides.unreadable.get(subject)
    if found is None:
        return False
    if type_ is OverrideType.MAINTENANCE:
        context.table.rechecks.set(Recheck(subject=subject, at=now))
    overrides.delete(found)
    ended = row.value if row else Override(subject=subject, type=type_, by=by, since=now, until=now)
    record_done(context, [events.of_override(ended, "ended", context.clock(), by, reason)])
    return True


def delete_expired(context: Context) -> None:
    """Deletes expired overrides, which no longer count, and writes their events and rechecks."""
    for row in context.table.tolerant().overrides.rows().values():
        override = row.value
        if override.until <= context.clock():
            expired = events.of_override(override, "expired", override.until, "pulsemap")
            record_done(context, [expired])
            if override.type is OverrideType.MAINTENANCE:
                context.table.rechecks.set(Recheck(subject=override.subject, at=override.until))
            with suppress(Conflict):
                context.table.overrides.delete(row)
