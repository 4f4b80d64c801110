"""Reads which sinks have a workload, and whether they can do without it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Set
from functools import cache
from typing import NamedTuple

from pulsemap.context import Context
from pulsemap.health.overrides import Overrides
from pulsemap.index.build import Index
from pulsemap.lifecycle.policies import Place
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.records.sink_state import Traffic
from pulsemap.model.resource import Ref


class _Summary(NamedTuple):
    """As much of a sink's state as matters here, since a state may have 10,000 members."""

    is_settled: bool
    in_use: Set[str]  # The workloads that get traffic, or that the sink says it needs.
    listed: Set[str]
    is_under_floor: bool
    cached_for: int
    unused_at: Mapping[str, float]


class Places:
    """Each sink's state is read once, and only when a workload asks for it."""

    def __init__(
        self,
        context: Context,
        index: Index,
        overrides: Overrides,
        among: Collection[str] | None = None,
    ) -> None:
        """`among` has the only sinks that may hold a workload that they do not select."""
        self._table, self._index, self._overrides = context.table.tolerant(), index, overrides
        self._summary = cache(self._read)
        self._recorded = cache(lambda: self._table.sinks.list_keys() if among is None else among)
        self._selecting: dict[Ref, set[str]] = defaultdict(set)
        for membership in index.memberships:
            for indexed in membership.workloads:
                self._selecting[indexed.workload.ref].add(membership.sink)

    def of(self, workload: Ref) -> list[Place]:
        declared, selecting = self._index.declared, self._selecting[workload]
        has_left_some = declared[str(workload)].withdrawn or str(workload) in self._index.kept
        # A sink that is unreadable, or is changing its name, has no membership.
        others = (key for key in self._recorded() if has_left_some or key not in declared)
        keeping = {key for key in others if self._may_have(key, workload)}
        return [self._place(key, workload) for key in sorted(selecting | keeping)]

    def _may_have(self, key: str, workload: Ref) -> bool:
        if Ref.parse(key).namespace not in (workload.namespace, ""):
            return False
        summary = self._summary(key)
        return workload.name in summary.listed if summary else key in self._table.sinks.unreadable

    def _place(self, key: str, workload: Ref) -> Place:
        declared, summary, ref = self._index.declared.get(key), self._summary(key), Ref.parse(key)
        sink = declared.resource if declared and isinstance(declared.resource, Sink) else None
        freeze = self._overrides.freeze_of(ref) or self._overrides.unreadable_freeze_of(ref)
        return Place(
            sink=key,
            selects=key in self._selecting[workload],
            observes=bool(sink and sink.spec.observes),
            registers=not sink or sink.spec.registers,
            frozen=bool(freeze),
            settled=bool(sink and summary and summary.is_settled),
            in_use=summary is None or workload.name in summary.in_use,
            under_floor=bool(summary and summary.is_under_floor),
            cached_for=summary.cached_for if summary else 0,
            unused_at=summary.unused_at.get(workload.name) if summary else None,
        )

    def _read(self, key: str) -> _Summary | None:
        if (state := self._table.sinks.get(key)) is None:
            return None
        members = state.members
        return _Summary(
            is_settled=state.in_sync and not any(e.traffic is Traffic.HELD for e in members),
            in_use={e.workload for e in members if e.needed or e.traffic is not Traffic.OUT},
            listed={each.workload for each in members},
            is_under_floor=state.under_floor_since is not None,
            cached_for=state.cached_for,
            unused_at={e.workload: e.unused_at for e in members if e.unused_at},
        )
