"""Describes the open applies that have written specs which are not yet in force."""

from collections.abc import Iterator
from dataclasses import dataclass

from pulsemap.model.duration import timestamp
from pulsemap.store.specs import Snapshot

_LONGEST_PAUSE = 60  # Seconds between two writes of an apply that is still running.


@dataclass(frozen=True)
class Unfinished:
    text: str
    hint: str
    abandoned: bool


def unfinished_applies(snapshot: Snapshot, now: float) -> Iterator[Unfinished]:
    for apply in snapshot.applies.open:
        if not (specs := snapshot.staged.get(apply.id)):
            continue
        last_write = max(apply.started_at, *(spec.updated_at for spec in specs))
        abandoned = apply.superseded or now - last_write > _LONGEST_PAUSE
        what = specs[0].resource.ref.title + (f" and {len(specs) - 1} more" if specs[1:] else "")
        yield Unfinished(
            f"An apply by {apply.by}, begun at {timestamp(apply.started_at)}, "
            f"{'was abandoned' if abandoned else 'has not finished'}. Its changes to {what} are "
            "not in force",
            "Run it again." if abandoned else "If it was cut off, run it again.",
            abandoned,
        )
