"""Runs every selector once, so that rounds, syncs and `stream` need to run none."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from pulsemap.model.base import digest
from pulsemap.model.fleet import Fleet, selectors_of
from pulsemap.model.kinds.checks import HealthChecks, target_of
from pulsemap.model.kinds.node import Node
from pulsemap.model.kinds.plant import Plant
from pulsemap.model.kinds.registry import AnyResource
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.records.declared import API, Declared, Kept, Reaped
from pulsemap.model.records.index import (
    ExpectedStatus,
    IndexedWorkload,
    SinkMembership,
    SinksByOwner,
)
from pulsemap.model.records.rounds import IndexedCheck, source_of
from pulsemap.model.resource import HOST_KINDS, Ref
from pulsemap.model.target import Target


@dataclass(frozen=True)
class Index:
    """The index of some workloads and nodes, or of all of them."""

    declared: dict[str, Declared]
    checks: list[IndexedCheck]
    memberships: list[SinkMembership]
    sinks_by_owner: list[SinksByOwner]
    workloads: list[IndexedWorkload]
    expected: dict[Ref, list[ExpectedStatus]]
    unreadable: Mapping[Ref, str]
    kept: Mapping[str, Kept]  # The marks of the workloads and nodes that exist, by their keys.

    @property
    def check_keys(self) -> set[str]:
        return {each.check for each in self.checks}

    @cached_property
    def status_keys(self) -> set[str]:
        return {check.status_of(target) for check in self.checks for target in check.targets}


def build_index(
    declared: Iterable[Declared],
    reaped: Iterable[Reaped] = (),
    unreadable: Mapping[Ref, str] = {},
    stored_checks: Iterable[IndexedCheck] = (),
    kept: Iterable[Kept] = (),
) -> Index:
    """Returns the index of the specs. `unreadable` has the error for each unreadable spec.

    An unreadable check keeps its stored record, which is the only list of its targets.
    """
    by_key = {each.key: each for each in declared}
    fleet = Fleet([each.resource for each in by_key.values()])
    marks = {
        each.workload: each
        for each in reaped
        if each.workload in by_key and by_key[each.workload].version == each.version
    }
    uids = {key: each.uid for key, each in by_key.items()}
    lost = {each.owner: each for each in kept if uids.get(each.owner) == each.uid}
    withdrawn = {each.resource.ref for each in by_key.values() if each.withdrawn}
    indexed_checks: list[IndexedCheck] = []
    for checks, selected, retained in _targets(fleet, withdrawn, lost):
        owners = [each for each in (*selected, *retained) if str(each.ref) not in marks]
        owners.sort(key=lambda each: each.name)
        indexed_checks += _indexed_checks(checks, owners, by_key, {each.name for each in retained})
    indexed_checks += (_plant_check(plant, by_key[str(plant.ref)]) for plant in fleet.plants)
    indexed_checks = _marking_required(indexed_checks, fleet.sinks)
    expected = _expected_statuses(indexed_checks)
    as_stored = [each for each in stored_checks if source_of(each.check) in unreadable]
    doubts = _Doubts(unreadable, as_stored)
    hosts = {each.name: str(each.ref) for each in (*fleet.nodes.values(), *fleet.plants)}

    def indexed(workload: Workload) -> IndexedWorkload:
        node = Ref.node(workload.spec.node)
        stored = by_key[str(workload.ref)]
        doubt = doubts.about(workload.ref, node, checked=workload.ref in expected)
        # The deploy that withdraws a workload may well remove or rename its node.
        needs_node = bool(node.name) and not (doubt or stored.withdrawn)
        return IndexedWorkload(
            found_in=stored.declared_by if stored.member else None,
            member=stored.member,
            unmatched=stored.unmatched,
            withdrawn=stored.withdrawn,
            stage=stored.stage,
            by_api=stored.declared_by == API,
            since=math.ceil(stored.at_address_since),
            workload=workload,
            expected=(*expected.get(workload.ref, ()), *expected.get(node, ())),
            node_missing=needs_node and node.name not in hosts,
            uid=stored.uid[-3:],  # Random text does not compress, and each sync reads this.
            host=hosts.get(node.name, ""),
            unreadable=doubt,
            reaped=marks.get(str(workload.ref)),
        )

    workloads = {workload.ref: indexed(workload) for workload in fleet.workloads}
    memberships = [
        SinkMembership(
            sink=str(sink.ref),
            version=by_key[str(sink.ref)].version,
            workloads=tuple(
                workloads[e.ref] for e in fleet.members_of(sink) if e.ref not in withdrawn
            ),
            selector=digest([each.model_dump() for each in selectors_of(sink)])[:8],
        )
        for sink in fleet.sinks
    ]
    routes, everyone = _sinks_by_owner(workloads, memberships, lost), [*workloads.values()]
    return Index(
        by_key,
        indexed_checks + as_stored,
        memberships,
        routes,
        everyone,
        expected,
        unreadable,
        lost,
    )


def _targets(
    fleet: Fleet, withdrawn: Container[Ref], lost: Mapping[str, Kept]
) -> Iterator[tuple[HealthChecks, list[Workload | Node], list[Workload | Node]]]:
    """Yields each HealthChecks with the owners that it selects, and the others that it keeps."""
    keeping: dict[str, list[Workload | Node]] = defaultdict(list)
    everyone: list[Workload | Node] = [*fleet.workloads, *fleet.nodes.values()] if lost else []
    for owner in everyone:
        if mark := lost.get(str(owner.ref)):
            for key in mark.checks:
                keeping[key].append(owner)
    for checks in fleet.checks:
        matching = fleet.checked_by(checks)
        selected = [each for each in matching if each.ref not in withdrawn]
        # A withdrawn workload that a sink holds gets new checks too, such as renamed ones.
        held = (each for each in matching if each.ref in withdrawn and str(each.ref) in lost)
        kind, names = "Node" if checks.spec.nodes else "Workload", {e.name for e in selected}
        others = {
            each.name: each for each in (*keeping[str(checks.ref)], *held) if each.kind == kind
        }
        yield checks, selected, [each for name, each in others.items() if name not in names]


class _Doubts:
    """Finds the workloads whose health depends on a spec that cannot be read."""

    def __init__(self, unreadable: Mapping[Ref, str], their_checks: Iterable[IndexedCheck]) -> None:
        self._owners = {
            each.owner_of(target): unreadable[source_of(each.check)]
            for each in their_checks
            for target in each.targets
        }
        self._namespaces = {}
        for ref, message in unreadable.items():
            if ref.kind in HOST_KINDS:
                self._owners[Ref.node(ref.name)] = message
            elif ref.kind == "HealthChecks":
                self._namespaces[ref.namespace] = message

    def about(self, workload: Ref, node: Ref, checked: bool) -> str:
        """Returns the error of an unreadable spec that the workload's health may depend on."""
        # A workload with no checks counts as passing, but an unreadable check may select it.
        unchecked = "" if checked else self._namespaces.get(workload.namespace, "")
        return self._owners.get(workload) or self._owners.get(node) or unchecked


def index_of(resources: Iterable[AnyResource]) -> Index:
    """Returns the index that these resources would have if they were applied."""
    stamp = {"declared_by": "deploy", "uid": "0" * 12, "updated_at": 1e9}
    return build_index(Declared.model_validate({"resource": each, **stamp}) for each in resources)


def _indexed_checks(
    checks: HealthChecks,
    owners: list[Workload | Node],
    declared: dict[str, Declared],
    kept: Container[str],
) -> Iterator[IndexedCheck]:
    edited = declared[str(checks.ref)].updated_at
    stored = [declared[str(owner.ref)] for owner in owners]
    for check in checks.spec.health_checks:
        definition, targets = check.fingerprint, []
        for owner, each in zip(owners, stored, strict=True):
            target = target_of(owner, check)
            place = target.model_dump(exclude_none=True)
            since = max(each.updated_at, edited) if check.ttl else None
            fingerprint = digest(definition, each.uid, place)
            is_kept = owner.name in kept
            targets.append(target.revised(fingerprint=fingerprint, since=since, kept=is_kept))
        yield IndexedCheck(
            check=checks.key_of(check),
            number=0,
            count=1,
            spec=check,
            of_nodes=checks.spec.nodes is not None,
            targets=tuple(targets),
            since=max(edited, min((each.updated_at for each in stored), default=0)),
        )


def _plant_check(plant: Plant, stored: Declared) -> IndexedCheck:
    check = plant.check(stored.generation)
    # The address is in the kubeconfig, which only the prober reads.
    fingerprint = digest(check.fingerprint, stored.uid)
    target = Target(name=plant.name, address="cluster", fingerprint=fingerprint)
    return IndexedCheck(
        check=plant.check_key,
        number=0,
        count=1,
        spec=check,
        of_nodes=True,
        targets=(target,),
        since=stored.updated_at,
    )


def _marking_required(checks: list[IndexedCheck], sinks: Iterable[Sink]) -> list[IndexedCheck]:
    """Goes by names, as `requires` does. An exclusive sink without it depends on any check."""
    required = {
        (namespace, name)
        for sink in sinks
        for name in sink.spec.requires or ([None] if sink.spec.exclusive else [])
        for namespace in (sink.metadata.namespace, None)  # A check of nodes serves all namespaces.
    }

    def is_required(check: IndexedCheck) -> bool:
        namespace = None if check.of_nodes else source_of(check.check).namespace
        return not required.isdisjoint({(namespace, check.spec.name), (namespace, None)})

    return [each.revised(required=is_required(each)) for each in checks]


def _expected_statuses(indexed_checks: list[IndexedCheck]) -> dict[Ref, list[ExpectedStatus]]:
    expected: dict[Ref, list[ExpectedStatus]] = {}
    for check in indexed_checks:
        definition = check.spec.fingerprint
        role = getattr(check.spec.definition, "role", None)
        for target in check.targets:
            expected.setdefault(check.owner_of(target), []).append(
                ExpectedStatus(
                    check=check.check,
                    owner=target.name,
                    of_node=check.of_nodes,
                    definition=definition,
                    fingerprint=target.fingerprint,
                    period=check.spec.period,
                    ttl=check.spec.ttl,
                    reap_after=check.spec.deregister_critical_after,
                    advisory=check.spec.advisory,
                    role=role,
                )
            )
    return expected


def _sinks_by_owner(
    workloads: Iterable[Ref], memberships: list[SinkMembership], lost: Mapping[str, Kept]
) -> list[SinksByOwner]:
    sinks = defaultdict(set, {str(ref): set[str]() for ref in workloads})
    sinks.update({owner: {*mark.sinks} for owner, mark in lost.items() if mark.sinks})
    for membership in memberships:
        for owner in {str(ref) for indexed in membership.workloads for ref in indexed.owners}:
            sinks[owner].add(membership.sink)
    buckets: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
    for owner, keys in sinks.items():
        buckets[SinksByOwner.bucket_of(owner)][owner] = tuple(sorted(keys, key=Ref.parse))
    return [SinksByOwner(bucket=bucket, by_owner=each) for bucket, each in buckets.items()]
