"""Checks whether workloads can safely leave traffic, and whether they have left or returned."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from pulsemap.context import Context
from pulsemap.model.base import Invalid
from pulsemap.model.endpoint import Endpoint, Observed
from pulsemap.model.health import Health
from pulsemap.model.kinds.sink import Sink, port_of
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.records.sink_state import SinkState, Traffic
from pulsemap.model.resource import Ref
from pulsemap.reconcile.guard import floor_of
from pulsemap.reports.overview import Overview, trouble_of
from pulsemap.sinks.types import adapter_for


def acting_sinks(overview: Overview, workloads: Collection[Ref]) -> list[Sink]:
    """Returns the sinks that select or still hold these workloads, unless they only observe."""
    declared = sorted(overview.sinks_around(workloads) & overview.sinks.keys())
    return [overview.sinks[ref] for ref in declared if not overview.sinks[ref].spec.observes]


def below_the_floor(overview: Overview, leaving: Collection[Ref]) -> Iterator[str]:
    """Yields a message for each sink that would fall below its floor if these workloads left.

    Workloads in maintenance count as members here. Otherwise a fleet could be emptied one by one.
    """
    for sink in acting_sinks(overview, leaving):
        state = overview.states.get(sink.ref)
        if state is None:
            if sink.spec.adopted:
                yield f"the members of {sink.ref.title} are not known (it has not been synced yet)"
            continue
        if not state.members and (trouble := trouble_of(state)):
            yield f"the members of {sink.ref.title} are not known ({trouble.message})"
            continue
        sharing, unplaced = _workloads_by_endpoint(overview, sink, state)
        # Someone else may have registered a workload that no sync has looked for yet.
        unknown = {ref for ref in unplaced if ref in leaving or overview.health[ref].barred}
        unknown = unknown if sink.spec.adopted else set()
        serving = _serving(state)
        size = max(state.size, len(serving)) + len(unknown)
        staying = sum(_stays(overview, sink, sharing[key], leaving) for key in serving)
        floor = floor_of(size, sink.spec.guard.min_healthy_percent, at_least_one=True)
        present = {each.endpoint for each in state.members if each.traffic is not Traffic.OUT}
        if staying < floor and unknown.union(*(sharing[key] for key in present)) & {*leaving}:
            yield f"{sink.ref.title} would have {staying} healthy of {size}, under {floor}"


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


def _serving(state: SinkState) -> set[str]:
    """Returns the endpoints in traffic. During a sync, `last_applied` is newer than `members`."""
    idle = {each.endpoint.key for each in state.last_applied if each.idle_since}
    leaving = {e.endpoint.key for e in state.last_applied if e.action and not e.action.adds}
    listed = {m.endpoint for m in state.members if m.endpoint and m.traffic is Traffic.IN}
    return listed - idle - leaving


def _stays(overview: Overview, sink: Sink, sharing: set[Ref], leaving: Collection[Ref]) -> bool:
    """Returns whether the endpoint that the `sharing` workloads have in common keeps serving."""
    living = {
        ref: overview.health[ref]
        for ref in sharing
        if sink in overview.sinks_of(ref) and not overview.health[ref].reaped
    }
    return bool(living) and all(
        ref not in leaving and not each.barred and each.health.severity <= Health.PENDING.severity
        for ref, each in living.items()
    )


def not_serving(overview: Overview, workloads: Iterable[Ref]) -> Iterator[str]:
    """Yields each reason why one of these workloads does not get traffic yet."""
    serving = {ref: _serving(state) for ref, state in overview.states.items()}
    for ref in workloads:
        assessment = overview.health.get(ref)
        if assessment is None or not assessment.health.serves:
            state = f"{assessment.health.word} ({assessment.why})" if assessment else "gone"
            yield f"{ref.short_name} is {state}"
            continue
        for sink in (s for s in acting_sinks(overview, [ref]) if s in overview.sinks_of(ref)):
            place = overview.places[ref].get(sink.ref)
            if not place or place.endpoint not in serving[sink.ref] or not place.health.serves:
                where = "joining" if place and place.joining else "not in"
                why = f" ({place.why})" if place and place.why else ""
                yield f"{ref.short_name} is {where} {sink.ref.title}{why}"


def stopped_sinks(context: Context, keys: Collection[str] | None) -> Iterator[str]:
    """Yields why each of these sinks cannot act on an override. None stands for every sink."""
    table = context.table.tolerant()
    stopped = {row.value.key: row.value.stopped for row in table.sinks.heads(keys)}
    table.specs.among(stopped)
    troubles = {key: condition.message for key, condition in stopped.items() if condition}
    troubles |= {error.key: str(error) for error in table.unreadable}
    yield from (f"{Ref.parse(key).title}: {why}" for key, why in sorted(troubles.items()))


def still_in_use(
    context: Context, overview: Overview, workloads: Collection[Ref]
) -> tuple[list[str], int]:
    """Returns why sinks still use these workloads, and the seconds that DNS caches last after."""
    waits, cached_for = [], 0
    for sink in acting_sinks(overview, workloads):
        state = overview.states.get(sink.ref)
        names = {ref.name for ref in workloads if ref.namespace == sink.metadata.namespace}
        places = [each for each in state.members if each.workload in names] if state else []
        selected = {ref.name for ref in workloads if sink in overview.sinks_of(ref)}
        unseen = selected - {each.workload for each in places}
        if unseen or any(each.traffic is not Traffic.OUT for each in places):
            trouble = trouble_of(state)
            why = f": {trouble.message}" if trouble else ""
            waits.append(f"{sink.ref.title} has not taken it out{why}")
            continue
        adapter = adapter_for(context.clients, overview.states[sink.ref], sink)
        listed = adapter.read().listed
        keys = {each.endpoint for each in places}
        seen = {each.observed for key, each in listed.items() if key in keys}
        if seen - {Observed.OUT}:
            doing = "is draining" if Observed.DRAINING in seen else "has not acted yet"
            waits.append(f"{sink.ref.title} {doing}")
        elif adapter.cached_for and all(e.observed is Observed.OUT for e in listed.values()):
            waits.append(f"{sink.ref.title} has no healthy instance, so its DNS answers with all")
        cached_for = max(cached_for, adapter.cached_for)
    return waits, cached_for
