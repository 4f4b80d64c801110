"""Works out whether the sinks' floors have room for some workloads to leave."""

from collections import defaultdict
from collections.abc import Collection, Iterator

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


class BreaksTheFloor(Exception):
    pass


class Headroom:
    """Checks maintenance against the floors. It examines each sink once, however often asked."""

    def __init__(self, overview: Overview) -> None:
        self._overview, self._rooms = overview, dict[Ref, _Room]()

    def judge(self, subjects: Collection[Ref], force: bool = False) -> str:
        """Returns how these workloads or nodes would break floors by leaving, or raises that."""
        breaches = "; ".join(self._breaches(set(self._overview.workloads_of(subjects))))
        if breaches and not force:
            raise BreaksTheFloor(f"this breaks the floor: {breaches}")
        return breaches

    def _breaches(self, leaving: set[Ref]) -> Iterator[str]:
        for sink in acting_sinks(self._overview, leaving):
            state, title = self._overview.states.get(sink.ref), sink.ref.title
            if state is None:
                if sink.spec.adopted:
                    yield f"the members of {title} are not known (it has not been synced yet)"
                continue
            if not state.members and (trouble := trouble_of(state)):
                yield f"the members of {title} are not known ({trouble.message})"
                continue
            if sink.ref not in self._rooms:
                self._rooms[sink.ref] = _Room(self._overview, sink, state)
            room = self._rooms[sink.ref]
            unknown = room.unknown & leaving
            size = room.size + len(unknown | room.resting)
            lost = {key for ref in leaving for key in room.staying_by_workload.get(ref, ())}
            staying = len(room.staying) - len(lost)
            floor = floor_of(size, sink.spec.guard.min_healthy_percent, at_least_one=True)
            if staying < floor and (unknown or not room.present.isdisjoint(leaving)):
                yield f"{title} would have {staying} healthy of {size}, under {floor}"


class _Room:
    """The members of one sink, as its floor counts them."""

    def __init__(self, overview: Overview, sink: Sink, state: SinkState) -> None:
        sharing, unplaced = _workloads_by_endpoint(overview, sink, state)
        serving = in_traffic(state)
        self.size = max(state.size, len(serving))
        # The endpoints that go on serving, unless one of their workloads leaves.
        self.staying = [key for key in serving if _stays(overview, sink, key, sharing[key])]
        self.staying_by_workload: dict[Ref, set[str]] = defaultdict(set)
        for key in self.staying:
            for ref in sharing[key]:
                self.staying_by_workload[ref].add(key)
        not_out = (each.endpoint for each in state.members if each.traffic is not Traffic.OUT)
        self.present = {ref for key in not_out for ref in sharing[key]}
        # In an adopted sink, someone else may have registered a workload that no sync has seen.
        self.unknown = unplaced if sink.spec.adopted else set()
        # The unknown workloads that await a pass after maintenance.
        self.resting = {ref for ref in self.unknown if overview.health[ref].awaited}


def _stays(overview: Overview, sink: Sink, key: str, sharing: set[Ref]) -> bool:
    """Returns whether the endpoint that the `sharing` workloads have in common keeps serving."""

    def counts(ref: Ref) -> bool:
        place = overview.places[ref].get(sink.ref)
        is_overruled = place and place.endpoint == key and place.traffic is Traffic.OUT
        return sink in overview.sinks_of(ref) and not (is_overruled or overview.health[ref].reaped)

    living = [overview.health[ref] for ref in sharing if counts(ref)]
    return bool(living) and all(
        not (each.awaited or each.stage) and each.health.severity <= Health.PENDING.severity
        for each in living
    )


def _workloads_by_endpoint(
    overview: Overview, sink: Sink, state: SinkState
) -> tuple[dict[str | None, set[Ref]], set[Ref]]:
    """Returns the workloads at each endpoint, and the selected ones that have no known place.

    The state is as old as the last sync, so it lacks the workloads that have been added, renamed
    or moved since. Those are matched with the endpoints by their manifests.
    """
    sharing: dict[str | None, set[Ref]] = defaultdict(set)
    for member in state.members:
        sharing[member.endpoint].add(Ref("Workload", sink.metadata.namespace, member.workload))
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
