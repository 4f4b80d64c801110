"""Stores and removes what users declare."""

import logging
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from pulsemap.aws import AWS_ERRORS, side_by_side
from pulsemap.control import applies
from pulsemap.control.push import PUSH, drop_push, store_push
from pulsemap.control.stack import Stack
from pulsemap.core.fleet import Fleet
from pulsemap.model.base import printable
from pulsemap.model.health import Health
from pulsemap.model.kinds import KINDS, AnyResource, Declared
from pulsemap.model.resource import Ref, owner_of
from pulsemap.model.rounds import status_key
from pulsemap.model.status import PushedStatus
from pulsemap.model.updater import LoadBalancer
from pulsemap.store.partition import Conflict, Row
from pulsemap.store.table import Table

log = logging.getLogger(__name__)

API, APPLY, DEPLOY = "api", "apply", "deploy"

_ORDER = {kind: position for position, kind in enumerate(KINDS)}


@dataclass(frozen=True)
class Step:
    ref: Ref
    verb: Literal["created", "configured", "unchanged", "deleted"]

    @property
    def document(self) -> dict[str, str]:
        return {**self.ref._asdict(), "result": self.verb}


class Catalog:
    """What is declared, read once, for making one change. Each write is conditional on that."""

    def __init__(
        self,
        stack: Stack,
        who: str,
        read: Callable[[Table], list[Row[Declared]]] = Table.all_declared,
    ) -> None:
        """`read` may narrow it to a part of what is declared."""
        self._stack, self._who, self._table = stack, who, stack.table.tolerant()
        snapshot = self._table.snapshot(lambda: read(self._table))
        self._open = snapshot.applies.open_ids
        self._rows = {row.value.resource.ref: row for row in snapshot.rows}
        self.declared = {each.resource.ref: each for each in snapshot.in_force}
        self.unreadable = {Ref.parse(key): e for key, e in self._table.specs.unreadable.items()}

    @property
    def resources(self) -> dict[Ref, AnyResource]:
        return {ref: each.resource for ref, each in self.declared.items()}

    @property
    def stored(self) -> dict[Ref, Declared]:
        """What is in force, and also what an open apply is creating."""
        return {
            ref: self._rows[ref].value for ref in self._rows if self._staged(ref)
        } | self.declared

    @property
    def aws_ids(self) -> dict[Ref, str]:
        return {ref: each.aws_id for ref, each in self.stored.items() if each.aws_id}

    def put(
        self, resources: Sequence[AnyResource], aws_ids: Mapping[Ref, str], by: str
    ) -> Iterator[Step]:
        """None of it is in force until the last step has been taken, and it is safe to repeat.

        A resource absent from `aws_ids` keeps its id. A deploy removes what it no longer declares.
        """
        wanted = self._wanted(resources, aws_ids, by)
        unwanted = self._static_targets(resources)
        if by == DEPLOY:
            unwanted |= {ref for ref, each in self.stored.items() if each.declared_by == DEPLOY}
        for ref in wanted.keys() & self.unreadable.keys():
            # A deploy of an earlier release is a rollback, which must replace what it finds.
            if self.unreadable[ref].later and by != DEPLOY:
                raise self.unreadable[ref]
        if by == API:  # Registering as before is no reason to undo a part of an open apply.
            wanted = {ref: new for ref, new in wanted.items() if new is not self.declared.get(ref)}
            yield from (Step(each.ref, "unchanged") for each in resources if each.ref not in wanted)
        yield from self._change(wanted, unwanted - wanted.keys())

    def remove(self, refs: Iterable[Ref]) -> Iterator[Step]:
        doomed = set(refs)
        for ref in sorted(doomed & self.unreadable.keys()):
            self._table.specs.delete(self.unreadable[ref])
            yield Step(ref, "deleted")
        stored = self.stored
        doomed &= stored.keys()
        yield from self._change(
            {}, doomed | self._static_targets(stored[r].resource for r in doomed)
        )

    def foresee(self, resources: Sequence[AnyResource]) -> dict[Ref, Declared]:
        """What would be declared after an apply of these."""
        gone = self._static_targets(resources)
        kept = {ref: each for ref, each in self.declared.items() if ref not in gone}
        return kept | self._wanted(resources, {}, APPLY)

    # Deciding

    def _wanted(
        self, resources: Sequence[AnyResource], aws_ids: Mapping[Ref, str], by: str
    ) -> dict[Ref, Declared]:
        # To apply is to register or to push anew. A deploy that repeats itself is not.
        renewed = set() if by == DEPLOY else self._worth_renewing(resources)
        ordered = sorted(resources, key=lambda each: _ORDER[each.kind])
        return {r.ref: self._next(r, aws_ids.get(r.ref), by, r.ref in renewed) for r in ordered}

    def _next(self, resource: AnyResource, aws_id: str | None, by: str, renew: bool) -> Declared:
        """Returns what is in force, if there is nothing to change."""
        old, is_push = self.declared.get(resource.ref), isinstance(resource, PushedStatus)
        stamp = {"updated_at": self._stack.clock(), "by": self._who if is_push else None}
        if old is None:
            identity = {"declared_by": by, "uid": uuid.uuid4().hex[:12], "aws_id": aws_id}
            return Declared.model_validate({"resource": resource, **identity, **stamp})
        # What a deploy declared stays the deploy's to prune, whoever edits it.
        owner = DEPLOY if DEPLOY in (by, old.declared_by) else by
        update = {"resource": resource, "declared_by": owner, "aws_id": aws_id or old.aws_id}
        new = old.model_copy(update={**update, "member": None})  # No longer a discovered one.
        if new == old and not renew:
            return old
        return new.model_copy(update={"generation": old.generation + 1, **stamp})

    def _worth_renewing(self, resources: Sequence[AnyResource]) -> set[Ref]:
        """Pushes, and the workloads that are reaped or on their way to it."""
        known = [
            each for each in resources if each.kind == "Workload" and each.ref in self.declared
        ]
        fleet = Fleet([*known, *(r for r in self.resources.values() if r.kind == "HealthChecks")])
        mortal = {
            status_key(checks.key_of(check), workload.name)
            for checks in fleet.checks
            for check in checks.spec.health_checks
            if check.deregister_critical_after
            for workload in fleet.checked_by(checks)
        }
        # Statuses before marks, since reaping writes the mark and then deletes the statuses.
        statuses = [row.value for row in self._table.statuses.among(mortal).values()]
        return {
            *(each.owner_ref for each in statuses if each.status is Health.CRITICAL),
            *map(Ref.parse, self._table.reaped.among([str(each.ref) for each in known])),
            *(each.ref for each in resources if isinstance(each, PushedStatus)),
        }

    def _static_targets(self, resources: Iterable[AnyResource]) -> set[Ref]:
        return {
            ref
            for balancer in resources
            if isinstance(balancer, LoadBalancer)
            for ref, each in self.stored.items()
            if ref.kind == "Workload" and balancer.owns(each.resource.metadata)
        }

    def _staged(self, ref: Ref) -> str | None:
        """The open apply that wrote this spec, if any."""
        apply = self._rows[ref].value.apply if ref in self._rows else None
        return apply if apply in self._open else None

    # Writing

    def _change(self, wanted: Mapping[Ref, Declared], doomed: set[Ref]) -> Iterator[Step]:
        pushes = {ref for ref in (*wanted, *doomed) if ref.kind.endswith("HealthStatus")}
        changes: dict[Ref, Declared | None] = {
            ref: new
            for ref, new in wanted.items()
            if new is not self.declared.get(ref) or self._staged(ref)
        }
        yield from (Step(ref, "unchanged") for ref in wanted if ref not in changes)
        changes |= dict.fromkeys(sorted(doomed))

        # A push that crossed the deletion of its owner must not count for a successor.
        created = {
            owner_of(ref) for ref in wanted.keys() - self.declared.keys() - self.unreadable.keys()
        }
        for ref in self._pushes_of(created) - wanted.keys():
            if self._rows[ref].value.declared_by == PUSH:
                self._table.pushed.delete(self._rows.pop(ref))
        # Pushes act at once. They go first, so that they keep a new workload out from the start.
        for ref in sorted(pushes & changes.keys() - doomed):
            over = self._rows.get(ref) or self._table.pushed.unreadable.get(wanted[ref].key)
            store_push(self._stack, wanted[ref], over)
            yield self._step(ref, wanted[ref])

        repairs = sorted(changes.keys() & self.unreadable.keys())
        specs = {
            ref: new for ref, new in changes.items() if ref not in pushes and ref not in repairs
        }
        yield from self._write_specs(specs)
        for ref in repairs:  # Last, as it has no earlier version to stand in for it.
            self._table.specs.put(wanted[ref], over=self.unreadable[ref])
            yield Step(ref, "configured")

        for ref in sorted(pushes & doomed):
            drop_push(self._stack, self._rows[ref].value.key)
            yield Step(ref, "deleted")
        orphans = sorted(self._pushes_of({*map(owner_of, doomed)}) - doomed - wanted.keys())
        yield from (Step(ref, "deleted") for ref in orphans)
        self._tidy(orphans)

    def _write_specs(self, changes: Mapping[Ref, Declared | None]) -> Iterator[Step]:
        specs, refs = self._table.specs, [*changes]
        if [ref.kind for ref in refs] in ([], ["Workload"]):  # One workload is one step already.
            for ref, new in changes.items():
                specs.put(new, self._rows.get(ref)) if new else specs.delete(self._rows.pop(ref))
                yield self._step(ref, new)
            return
        superseded = set(filter(None, map(self._staged, refs)))
        in_use = set(filter(None, map(self._staged, self._rows)))
        apply = applies.begin(self._stack, self._who, superseded, in_use)

        def stage(ref: Ref) -> Step:
            new, row, before = changes[ref], self._rows.get(ref), self.declared.get(ref)
            staged = {"apply": apply, "before": before, "removed": new is None}
            stamp = {} if new is before else {"updated_at": self._stack.clock()}
            value = new or self._rows[ref].value
            self._rows[ref] = specs.put(value.model_copy(update=staged | stamp), over=row)
            return self._step(ref, new)

        yield from side_by_side(stage, refs)
        applies.end(self._stack, apply)

    def _step(self, ref: Ref, new: Declared | None) -> Step:
        old = self.declared.get(ref)
        if new is None or old is None:
            return Step(ref, "created" if new else "deleted")
        return Step(ref, "unchanged" if new is old else "configured")

    def _pushes_of(self, owners: Collection[Ref]) -> set[Ref]:
        return {
            ref
            for ref, row in self._rows.items()
            if isinstance(status := row.value.resource, PushedStatus) and status.owner in owners
        }

    def _tidy(self, pushes: Iterable[Ref]) -> None:
        """Deletes the items that no longer count. The change stands even if this fails."""
        removed = (ref for ref, row in self._rows.items() if row.value.removed)

        def delete(ref: Ref) -> None:
            with suppress(Conflict):
                self._table.home_of(ref.kind).delete(self._rows[ref])

        try:
            list(side_by_side(delete, [*pushes, *(r for r in removed if not self._staged(r))]))
        except AWS_ERRORS as error:
            log.warning("some removed items are left in the table: %s", printable(str(error)))
