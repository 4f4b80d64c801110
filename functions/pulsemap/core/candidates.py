"""Who should be in a sink, and who is there and should not be."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace

from pulsemap.core.health import Assessment, Want
from pulsemap.core.members import Candidate, Listing
from pulsemap.model.base import Invalid
from pulsemap.model.endpoint import Endpoint
from pulsemap.model.sink import Sink
from pulsemap.model.traffic import Entry, Subject
from pulsemap.model.workload import Workload


def selected(
    sink: Sink,
    subjects: Iterable[Subject],
    assessed: Mapping[str, Assessment],
    place: Callable[[Workload, int | str | None], Endpoint],
    ledger: Sequence[Entry],
) -> tuple[list[Candidate], dict[str, str]]:
    """The candidates, and for each workload that does not fit the sink, why not."""
    candidates, misfits = [], {}
    for subject in subjects:
        workload, assessment = subject.workload, assessed[subject.workload.name]
        found = subject.member if subject.found_in == str(sink.ref) else None
        try:
            endpoints = [found or place(workload, sink.port_for(workload.metadata))]
        except Invalid as error:
            # A bad edit is no reason to take a member out, so it keeps the place that it had.
            misfits[workload.name] = str(error)
            endpoints = [entry.endpoint for entry in ledger if entry.workload == workload.name]
        since = (assessment.decisive.since if assessment.decisive else None) or 0
        want, why, instance = assessment.want, assessment.why, workload.spec.instance_id
        pinned = f"pinned {assessment.pin.said}" if assessment.pin else ""
        barred = assessment.barred
        candidates += [
            Candidate(workload.name, each, want, why, since, instance, bool(found), pinned, barred)
            for each in endpoints
        ]
    return candidates, misfits


def within_bounds(
    sink: Sink, candidates: Iterable[Candidate], listing: Listing, left_alone: dict[str, str]
) -> list[Candidate]:
    """Leaves be those that cannot, or must not, be taken out. `left_alone` is told why."""

    def bounded(candidate: Candidate) -> Candidate:
        listed = listing.listed.get(candidate.endpoint.key)
        if listed is None or candidate.want in (Want.IN, Want.AS_IS):
            return candidate
        why_not = listing.cannot_gate
        if "ECS_SERVICE_NAME" in listed.endpoint.attributes and not sink.spec.gates_ecs:
            why_not = (
                f"{candidate.workload} should be out, but ECS manages it and may stop a task that "
                "is marked unhealthy. Set allowEcs: true to gate it anyway."
            )
        if why_not is None:
            return candidate
        left_alone[candidate.workload] = why_not
        return replace(candidate, want=Want.AS_IS)

    return [bounded(each) for each in candidates]


def left_behind(ledger: Iterable[Entry], candidates: Iterable[Candidate]) -> list[Entry]:
    taken = {candidate.endpoint.key for candidate in candidates}
    return [entry for entry in ledger if entry.endpoint.key not in taken]


def departing(
    sink: Sink,
    entries: Iterable[Entry],
    existing: Container[str],
    selected: Container[str],
    unreadable: Mapping[str, str],
) -> list[Candidate]:
    """The last three name workloads. `unreadable` has the message about each one's spec."""

    def candidate(entry: Entry) -> Candidate:
        if entry.departed:  # A workload of that name may exist again, and is another one.
            want, why = Want.DELETED, "the workload has left this address"
        elif entry.workload in unreadable:
            want, why = Want.AS_IS, unreadable[entry.workload]
        elif entry.foreign and not sink.spec.discovers:
            want, why = Want.UNSELECTED, "the sink no longer discovers its members"
        elif entry.workload not in existing:
            want, why = Want.DELETED, "the workload was deleted"
        elif entry.workload in selected:
            want, why = Want.MOVED, "the workload has moved"
        else:
            want, why = Want.UNSELECTED, "the workload is no longer selected"
        return remembered(entry, want, why)

    return [candidate(entry) for entry in entries]


def remembered(entry: Entry, want: Want, why: str = "") -> Candidate:
    """The candidate for a member that only the ledger knows."""
    return Candidate(
        entry.workload,
        entry.endpoint,
        want,
        why,
        instance=entry.instance,
        foreign=entry.foreign,
        barred=want is Want.AS_IS,
    )
