"""Writes a change to the declared resources, in an order that is safe to cut off at any point."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain

from pulsemap.aws import AWS_ERRORS, side_by_side
from pulsemap.context import Context
from pulsemap.inventory.push import PUSH, drop_push, store_push
from pulsemap.model.base import printable
from pulsemap.model.kinds.status import PushedStatus
from pulsemap.model.records.declared import Declared
from pulsemap.model.resource import Ref, Step
from pulsemap.store.partition import Conflict, Row
from pulsemap.store.table import Table

log = logging.getLogger(__name__)

Read = Callable[[Table], Iterable[Row[Declared]]]


class Writer:
    """Reads the table once, and makes each of its writes conditional on that read."""

    def __init__(self, context: Context, who: str, read: Read) -> None:
        self._context, self._who, self._table = context, who, context.table.tolerant()
        self._read = snapshot = self._table.specs.snapshot(lambda: read(self._table))
        self._rows = {row.value.resource.ref: row for row in snapshot.rows}
        self.in_force = {each.resource.ref: each for each in snapshot.in_force}
        # The specs that open applies have written, which are not in force yet.
        self.staged = {spec.resource.ref: spec for spec in chain(*snapshot.staged.values())}
        self.unreadable = {Ref.parse(key): e for key, e in self._table.specs.unreadable.items()}

    def write(self, wanted: Mapping[Ref, Declared], doomed: Collection[Ref]) -> Iterator[Step]:
        """Stores `wanted`, deletes `doomed`, and yields a step for each resource.

        A resource counts as unchanged only if `wanted` has the very object that `in_force` has.
        """
        changed = {
            r: e for r, e in wanted.items() if e is not self.in_force.get(r) or r in self.staged
        }
        yield from (Step(ref, "unchanged") for ref in wanted if ref not in changed)

        self._delete_leftover_pushes(wanted.keys())
        # Pushes take effect at once. They go first, to keep a new workload out from the start.
        for ref in sorted(each for each in changed if each.is_push):
            over = self._rows.get(ref) or self._table.pushed.unreadable.get(changed[ref].key)
            store_push(self._context, changed[ref], over)
            yield self._step(ref, changed[ref])

        specs = changed | dict.fromkeys(sorted(doomed))
        readable = (ref for ref in specs if not ref.is_push and ref not in self.unreadable)
        yield from self._write_specs({ref: specs[ref] for ref in readable})
        # An unreadable spec has no earlier version to stand in for it, so it is replaced last.
        for ref in sorted(specs.keys() & self.unreadable.keys()):
            new, over = specs[ref], self.unreadable[ref]
            self._table.specs.put(new, over) if new else self._table.specs.delete(over)
            yield self._step(ref, new)

        for ref in sorted(each for each in doomed if each.is_push):
            drop_push(self._context, self._rows[ref].value.key)
            yield Step(ref, "deleted")
        orphans = sorted(self._pushes_of(doomed) - {*doomed, *wanted})
        yield from (Step(ref, "deleted") for ref in orphans)
        self._tidy(orphans)

    def foresee(self, wanted: Mapping[Ref, Declared], doomed: Collection[Ref]) -> Iterator[Step]:
        yield from (self._step(ref, new) for ref, new in wanted.items())
        gone = {*doomed, *self._pushes_of(doomed)} - wanted.keys()
        yield from (self._step(ref, None) for ref in sorted(gone))

    def _delete_leftover_pushes(self, wanted: Collection[Ref]) -> None:
        """Deletes pushes that raced their owner's deletion, so a successor does not get them."""
        created = [ref for ref in wanted if ref not in self.in_force and ref not in self.unreadable]
        owners = {str(ref.health_owner) for ref in created}
        pushed = self._table.pushed
        for key in [key for key in pushed.unreadable if key.rpartition("/")[0] in owners]:
            pushed.delete(pushed.unreadable.pop(key))
        for ref in sorted(self._pushes_of(created).difference(wanted)):
            if self._rows[ref].value.declared_by == PUSH:
                pushed.delete(self._rows.pop(ref))

    def _write_specs(self, changes: Mapping[Ref, Declared | None]) -> Iterator[Step]:
        """Writes the specs so that they come into force together. None stands for a removal."""
        specs, refs = self._table.specs, [*changes]
        if [ref.kind for ref in refs] in ([], ["Workload"]):  # A single workload needs no apply.
            for ref, new in changes.items():
                specs.put(new, self._rows.get(ref)) if new else specs.delete(self._rows.pop(ref))
                yield self._step(ref, new)
            return
        by_key = {str(ref): new for ref, new in changes.items()}
        for row in specs.put_together(by_key, self._read, self._who, self._context.clock):
            self._rows[ref := row.value.resource.ref] = row
            yield self._step(ref, changes[ref])

    def _tidy(self, pushes: Sequence[Ref]) -> None:
        """Deletes removed specs and orphaned pushes. The change stands even if this fails."""

        def delete(push: Ref) -> None:
            with suppress(Conflict):
                self._table.pushed.delete(self._rows[push])

        try:
            list(side_by_side(delete, pushes))
            self._table.specs.delete_removed(self._rows.values(), self._read.applies.open_ids)
        except AWS_ERRORS as error:
            log.warning("some removed items are left in the table: %s", printable(str(error)))

    def _step(self, ref: Ref, new: Declared | None) -> Step:
        old = self.in_force.get(ref)
        if new is None or new.withdrawn:
            return Step(ref, "deleted")
        if ref not in self.unreadable and (old is None or old.withdrawn):
            return Step(ref, "created")
        return Step(ref, "unchanged" if new is old else "configured")

    def _pushes_of(self, resources: Iterable[Ref]) -> set[Ref]:
        owners = {each.health_owner for each in resources}
        return {
            ref
            for ref, row in self._rows.items()
            if isinstance(status := row.value.resource, PushedStatus) and status.owner in owners
        }
