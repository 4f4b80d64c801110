"""Works out whether the sinks' floors have room for some workloads to leave."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from pulsemap.context import Context
from pulsemap.model.base import Invalid
from pulsemap.model.endpoint import Endpoint
from pulsemap.model.health import Health
from pulsemap.model.kinds.sink import Sink, port_of
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.records.sink_state import SinkState, Traffic
from pulsemap.model.resource import Ref
from pulsemap.reconcile.guard import floor_of
from pulsemap.reports.drain import acting_sinks, in_traffic
from pulsemap.reports.overview import Overview
from pulsemap.reports.statuses import trouble_of


@dataclass(frozen=True)
class _Room:
    size: int
    staying: int  # The endpoints that go on serving, unless one of their workloads leaves.
    stays_at: dict[Ref, set[str]]
    present: set[Ref]  # The workloads that are not out already.
    # Someone else may have registered a workload that no sync has looked for yet.
    unknown: set[Ref]
    resting: set[Ref]  # Those of the unknown that await a pass after maintenance.


class Headroom:
    """It looks through each sink once, however many questions it is asked."""

    def __init__(self, overview: Overview) -> None:
        self.overview, self._rooms = overview, dict[Ref, _Room]()

    def below_the_floor(self, leaving: Collection[Ref]) -> Iterator[str]:
        """Yields a message for each sink that would fall below its floor without these."""
        for sink in acting_sinks(self.overview, leaving):
            state, title = self.overview.states.get(sink.ref), sink.ref.title
            if state is None:
                if sink.spec.adopted:
                    yield f"the members of {title} are not known (it has not been synced yet)"
                continue
            if not state.members and (trouble := trouble_of(state)):
                yield f"the members of {title} are not known ({trouble.message})"
                continue
            if sink.ref not in self._rooms:
                self._rooms[sink.ref] = _room_in(self.overview, sink, state)
            room = self._rooms[sink.ref]
            unknown = room.unknown.intersection(leaving)
            size = room.size + len(unknown | room.resting)
            staying = room.staying - len({k for e in leaving for k in room.stays_at.get(e, ())})
            floor = floor_of(size, sink.spec.guard.min_healthy_percent, at_least_one=True)
            if staying < floor and (unknown or not room.present.isdisjoint(leaving)):
                yield f"{title} would have {staying} healthy of {size}, under {floor}"


def _room_in(overview: Overview, sink: Sink, state: SinkState) -> _Room:
    sharing, unplaced = _workloads_by_endpoint(overview, sink, state)
    serving, stays_at = in_traffic(state), defaultdict(set)
    staying = [key for key in serving if _stays(overview, sink, key, sharing[key])]
    for key in staying:
        for ref in sharing[key]:
            stays_at[ref].add(key)
    listed = (each.endpoint for each in state.members if each.traffic is not Traffic.OUT)
    present = {ref for key in listed for ref in sharing[key]}
    unknown = unplaced if sink.spec.adopted else set()
    resting = {ref for ref in unknown if overview.health[ref].awaited}
    return _Room(max(state.size, len(serving)), len(staying), stays_at, present, unknown, resting)


def _stays(overview: Overview, sink: Sink, key: str, sharing: set[Ref]) -> bool:
    """Returns whether the endpoint that the `sharing` workloads have in common keeps serving."""

    def has_a_say(ref: Ref) -> bool:
        place = overview.places[ref].get(sink.ref)
        is_overruled = place and place.endpoint == key and place.traffic is Traffic.OUT
        return sink in overview.sinks_of(ref) and not (is_overruled or overview.health[ref].reaped)

    living = [overview.health[ref] for ref in sharing if has_a_say(ref)]
    return bool(living) and all(
        not each.awaited and each.health.severity <= Health.PENDING.severity for each in living
    )


def _workloads_by_endpoint(
    overview: Overview, sink: Sink, state: SinkState
) -> tuple[dict[str | None, set[Ref]], set[Ref]]:
    """Returns the workloads at each endpoint, and the selected ones that have no known place.

    The state is as old as the last sync, so it lacks the workloads that have been added, renamed
    or moved since. Those are matched with the endpoints by their manifests.
    """
    sharing: dict[str | None, set[Ref]] = defaultdict(set)
    for each in state.members:
        sharing[each.endpoint].add(Ref("Workload", sink.metadata.namespace, each.workload))
    on_host: dict[str | None, list[Endpoint]] = defaultdict(list)
    for endpoint in (each.endpoint for each in state.last_applied):
        for host in endpoint.server if endpoint.attributes else [endpoint.id]:
            on_host[host].append(endpoint)

    unplaced = set()
    for workload in (each.workload for each in overview.index.workloads):
        if sink not in overview.sinks_of(ref := workload.ref):
            continue
        near = on_host[workload.spec.address] + on_host[workload.spec.instance_id]
        keys = {each.key for each in near if _has_the_port(sink, workload, each)}
        if not any(ref in sharing[key] for key in keys):
            for key in keys:
                sharing[key].add(ref)
        if not keys and sink.ref not in overview.places[ref]:
            unplaced.add(ref)
    return sharing, unplaced


def _has_the_port(sink: Sink, workload: Workload, endpoint: Endpoint) -> bool:
    port = endpoint.port or endpoint.attributes.get("AWS_INSTANCE_PORT")
    try:
        return not port or str(port) == str(port_of(workload, sink.port_for(workload.metadata)))
    except Invalid:
        return not workload.spec.ports  # Then it has the sink's default port.


class BreaksTheFloor(Exception):
    pass


@dataclass(frozen=True)
class Leaving:
    headroom: Headroom
    workloads: list[Ref]  # The subjects that are workloads, and the workloads on the others.

    @classmethod
    def read(cls, context: Context, subjects: Collection[Ref], peers: bool = True) -> "Leaving":
        return cls.of(Headroom(Overview.about(context, subjects, peers)), subjects)

    @classmethod
    def of(cls, headroom: Headroom, subjects: Collection[Ref]) -> "Leaving":
        """Its overview must be about these subjects, and may be about others too."""
        wanted, indexed = set(subjects), headroom.overview.index.workloads
        return cls(headroom, [e.workload.ref for e in indexed if wanted.intersection(e.owners)])

    @property
    def overview(self) -> Overview:
        return self.headroom.overview

    def judge(self, force: bool) -> str:
        """Returns how the floors would be broken, if at all. Unless forced, it raises that."""
        breaches = "; ".join(self.headroom.below_the_floor(set(self.workloads)))
        if breaches and not force:
            raise BreaksTheFloor(f"this breaks the floor: {breaches}")
        return breaches
