"""Decides what applying or removing resources changes in what is declared."""

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pulsemap.context import Context
from pulsemap.inventory import identity
from pulsemap.inventory.validation import Violation
from pulsemap.inventory.writer import Read, Writer
from pulsemap.model.fleet import Fleet
from pulsemap.model.health import Health
from pulsemap.model.kinds.registry import KINDS, AnyResource
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.kinds.status import PushedStatus
from pulsemap.model.kinds.updater import LoadBalancer
from pulsemap.model.records.declared import API, APPLY, DEPLOY, Declared
from pulsemap.model.records.rounds import status_key
from pulsemap.model.resource import Ref, Step
from pulsemap.store.table import Table

_ORDER = {kind: position for position, kind in enumerate(KINDS)}


class Catalog:
    """One read of the declared resources, from which one change can be made."""

    def __init__(self, context: Context, who: str, read: Read = Table.all_declared) -> None:
        """`read` may read only a part of what is declared."""
        self._context, self._who, self._writer = context, who, Writer(context, who, read)
        self.declared, self.unreadable = self._writer.in_force, self._writer.unreadable
        # What is in force, and also what an open apply is creating.
        self.stored = self._writer.staged | self.declared

    @property
    def resources(self) -> dict[Ref, AnyResource]:
        return {ref: each.resource for ref, each in self.declared.items() if not each.withdrawn}

    @property
    def aws_ids(self) -> dict[Ref, str]:
        return {ref: each.aws_id for ref, each in self.stored.items() if each.aws_id}

    def conflicts(
        self, resources: Sequence[AnyResource], aws_ids: Mapping[Ref, str], by: str
    ) -> Iterator[Violation]:
        """Yields what these resources would take from the resources that stay."""
        return identity.conflicts(self.declared, resources, aws_ids, self._unwanted(resources, by))

    def put(
        self, resources: Sequence[AnyResource], aws_ids: Mapping[Ref, str], by: str
    ) -> Iterator[Step]:
        """Stores the resources, which come into force after the last step. It is safe to repeat.

        A resource absent from `aws_ids` keeps its id. A deploy removes what it no longer declares.
        """
        wanted, doomed = self._changes(resources, aws_ids, by)
        for ref in wanted.keys() & self.unreadable.keys():
            # Only a deploy may replace an item whose format is too new, or a rollback would fail.
            if self.unreadable[ref].later and by != DEPLOY:
                raise self.unreadable[ref]
        if by == API:  # An unchanged registration must not undo a part of an open apply.
            wanted = {ref: new for ref, new in wanted.items() if new is not self.declared.get(ref)}
            yield from (Step(each.ref, "unchanged") for each in resources if each.ref not in wanted)
        yield from self._writer.write(wanted, doomed)

    def remove(self, refs: Iterable[Ref]) -> Iterator[Step]:
        doomed = {ref for ref in refs if ref in self.stored or ref in self.unreadable}
        resources = (self.stored[ref].resource for ref in doomed if ref in self.stored)
        yield from self._writer.write({}, doomed | self._static_targets(resources))

    def foresee(self, resources: Sequence[AnyResource]) -> dict[Ref, Declared]:
        """Returns what would be declared after these resources were applied."""
        wanted, doomed = self._changes(resources, {}, APPLY)
        return {ref: each for ref, each in self.declared.items() if ref not in doomed} | wanted

    def _changes(
        self, resources: Sequence[AnyResource], aws_ids: Mapping[Ref, str], by: str
    ) -> tuple[dict[Ref, Declared], set[Ref]]:
        """Returns the records to store, and the resources to delete."""
        # An unchanged resource counts as a new registration or push, except in a deploy.
        renewed = set() if by == DEPLOY else self._worth_renewing(resources)
        unwanted, now = self._unwanted(resources, by), self._context.clock()

        def record(resource: AnyResource) -> Declared:
            old = self.declared.get(ref := resource.ref)
            if old and identity.is_a_copy(resource, old):
                return old
            return self._next(resource, aws_ids.get(ref), by, ref in renewed)

        given = {each.ref: record(each) for each in sorted(resources, key=lambda r: _ORDER[r.kind])}
        wanted = identity.carried_over(self.declared, given, unwanted, now)
        # A dropped workload is withdrawn and not deleted, so its sinks keep their floors.
        staying = (e.resource for ref, e in (self.declared | wanted).items() if ref not in unwanted)
        routed = {resource.ref.namespace for resource in staying if isinstance(resource, Sink)}
        for ref in sorted(unwanted & self.declared.keys()):
            if ref.kind == "Workload" and ref.namespace in routed:
                wanted[ref] = self.declared[ref].withdraw(now).revised(declared_by=APPLY)
        return wanted, unwanted - wanted.keys()

    def _unwanted(self, resources: Sequence[AnyResource], by: str) -> set[Ref]:
        """Returns what goes when these resources are applied."""
        targets = self._static_targets(resources)
        unwanted = {ref for ref in targets if not self.stored[ref].withdrawn}
        if by == DEPLOY:
            unwanted |= {ref for ref, each in self.stored.items() if each.declared_by == DEPLOY}
        return unwanted - {each.ref for each in resources}

    def _next(self, resource: AnyResource, aws_id: str | None, by: str, renew: bool) -> Declared:
        """Returns the record to store, which is the very object in force if nothing changes."""
        old, is_push = self.declared.get(resource.ref), isinstance(resource, PushedStatus)
        now, who = self._context.clock(), self._who if is_push else None
        if old is None:
            first = {"declared_by": by, "uid": uuid.uuid4().hex[:12], "aws_id": aws_id, "by": who}
            return Declared.model_validate({"resource": resource, "updated_at": now, **first})
        # Whoever edits a resource that a deploy declared, a later deploy may still remove it.
        owner = DEPLOY if DEPLOY in (by, old.declared_by) else by
        aws_id = old.aws_id if identity.is_one_backend(old.resource, resource) else aws_id
        new = old.revised(declared_by=owner, aws_id=aws_id or old.aws_id, withdrawn=False)
        # It no longer counts as discovered, and only the API lets it expire.
        expires_at = old.expires_at if by == API else None
        new = new.revised(member=None, unmatched=False, expires_at=expires_at)
        if new == old and resource == old.resource and not renew:
            return old
        return new.updated(resource, now).revised(by=who)

    def _worth_renewing(self, resources: Sequence[AnyResource]) -> set[Ref]:
        """Returns the pushes, and the workloads that are reaped or on their way to being reaped."""
        known = [r for r in resources if r.kind == "Workload" and r.ref in self.declared]
        fleet = Fleet([*known, *(r for r in self.resources.values() if r.kind == "HealthChecks")])
        reapable = {
            status_key(checks.key_of(check), workload.name)
            for checks in fleet.checks
            for check in checks.spec.health_checks
            if check.deregister_critical_after
            for workload in fleet.checked_by(checks)
        }
        # Read the statuses first, because reaping writes its mark and then deletes the statuses.
        table = self._context.table.tolerant()
        statuses = [row.value for row in table.statuses.among(reapable).values()]
        return {
            *(each.owner_ref for each in statuses if each.status is Health.CRITICAL),
            *map(Ref.parse, table.reaped.among([str(each.ref) for each in known])),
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
