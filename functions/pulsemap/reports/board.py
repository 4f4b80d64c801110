"""One reading of the stack, worst first, for `status` and for the dashboard."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pulsemap.context import Context
from pulsemap.health.assessment import Assessment, CheckResult
from pulsemap.lifecycle.marks import selects_nothing
from pulsemap.model.base import count
from pulsemap.model.duration import age
from pulsemap.model.health import Health
from pulsemap.model.records.declared import Stage
from pulsemap.model.records.sink_state import Condition, MemberStatus, Traffic
from pulsemap.model.resource import HOST_KINDS, Ref
from pulsemap.reports import attention, failures, timeline, zones
from pulsemap.reports.overview import Overview
from pulsemap.reports.statuses import trouble_of

_EVENTS = 5000  # The latest events, which are all that a large fleet's timelines show.
_MOST_REMARKS = 30  # The most remarks of each sort.


@dataclass(frozen=True)
class SinkRow:
    ref: Ref
    mode: str
    members: Sequence[MemberStatus]
    serving: int
    timeline: list[Health]
    state: str


@dataclass(frozen=True)
class WorkloadRow:
    ref: Ref
    health: str
    lasting: str
    traffic: str
    timeline: list[Health]
    why: str


class Board:
    def __init__(self, context: Context, namespace: str | None, everything: bool) -> None:
        """Of a large fleet it reads only the workloads that need attention, unless `everything`."""
        in_stack = context.table.read_summary().workloads
        self.is_whole = everything or in_stack <= attention.MOST_OPENED
        most = None if self.is_whole else _EVENTS
        recent = context.table.history.read(context.clock() - timeline.SPAN, limit=most)
        reading, self._statuses, self.unopened = None, 0, 0
        if not self.is_whole:
            reading, self._statuses, self.unopened = attention.glance(context, namespace, recent)
        self.overview = overview = Overview(context, reading)
        self.namespace = namespace
        # A partial reading may lack a check's workloads, so SelectsNothing is verified.
        self.checks = {
            ref: each
            for ref, each in sorted(overview.troubled_checks.items())
            if namespace in (None, ref.namespace)
            if self.is_whole
            or each.reason != "SelectsNothing"
            or selects_nothing(context.table.tolerant(), ref)
        }
        self.shown = sorted(ref for ref in overview.declared if namespace in (None, ref.namespace))
        self.sinks = sorted((r for r in self.shown if r in overview.sinks), key=overview.is_well)
        sources = (ref for ref in self.shown if ref.kind == "Discovery")
        self.sources = sorted(sources, key=overview.is_well)
        self.hosts = [ref for ref in self.shown if ref.kind in HOST_KINDS]
        self.workloads = sorted((r for r in self.shown if r.kind == "Workload"), key=self._rank)
        # If only a part of the fleet is opened, the total is that of all namespaces.
        self.total = len(self.workloads) if self.is_whole else in_stack
        events = defaultdict(list)
        for event in recent:
            events[event.subject].append(event)
        self._timelines = {
            each.workload.ref: timeline.of_workload(
                overview.health[each.workload.ref],
                [event for owner in each.owners for event in events[str(owner)]],
                overview.now,
            )
            for each in overview.index.workloads
        }

    def _rank(self, workload: Ref) -> tuple[bool, int, bool]:
        assessment = self.overview.health[workload]
        return self.overview.is_well(workload), -assessment.health.severity, not assessment.dissent

    @property
    def is_well(self) -> bool:
        overview = self.overview
        is_abandoned = any(apply.abandoned for apply in overview.unfinished)
        if self.checks or self._unreleased or overview.unreadable or is_abandoned:
            return False
        return all(map(overview.is_well, self.sinks + self.sources + self.hosts + self.workloads))

    @cached_property
    def healths(self) -> Counter[str]:
        """Counts the workloads that were read by their health, worst first."""
        healths = (self.overview.health[ref] for ref in self.workloads)
        return Counter(Stage.LAUNCHING.value if _is_launching(e) else e.word for e in healths)

    @property
    def tally(self) -> str:
        healths = (e for e in self.healths.items() if self.is_whole or e[0] != Health.PASSING.word)
        tally = ", ".join(f"{number} {word}" for word, number in healths)
        if self.is_whole:
            total = count(self.total, "workload")
            return f"{total}: {tally}" if tally else total
        rest = f"{self.unopened} more that need attention" if self.unopened else ""
        found = ", and ".join(filter(None, [tally, rest])) or "no status that is not passing"
        where = f"In {self.namespace}" if self.namespace else "Among them"
        return f"{self.total} workloads in the stack. {where}: {found}. --all opens them all."

    @cached_property
    def fleet(self) -> failures.Assessed:
        health, shown = self.overview.health, set(self.workloads)
        workloads = (each.workload for each in self.overview.index.workloads)
        pairs = ((each, health[each.ref]) for each in workloads if each.ref in shown)
        return [pair for pair in pairs if not _is_launching(pair[1])]

    @cached_property
    def conflicts(self) -> dict[Ref, Condition]:
        """The exclusive sinks that several servers claim."""
        states = ((ref, self.overview.states.get(ref)) for ref in self.sinks)
        return {ref: state.conflict for ref, state in states if state and state.conflict}

    @property
    def _unreleased(self) -> list[str]:
        found = self.overview.unreleased.items()
        return [
            text for ref, text in found if ref.namespace in (self.namespace or ref.namespace, "")
        ]

    @property
    def notes(self) -> list[str]:
        """The remarks that concern the whole stack, and no single row."""
        overview = self.overview
        checks = [f"{ref.title}: {each.message.rstrip('.')}" for ref, each in self.checks.items()]
        plans = [plan for plan in overview.plans if self.namespace in (None, plan.choice.namespace)]
        return [
            *(f"{ref.title}: {each.message.rstrip('.')}" for ref, each in self.conflicts.items()),
            *self._unreleased[:_MOST_REMARKS],
            *checks[:_MOST_REMARKS],
            *zones.silences(overview),
            *zones.disagreements(overview, self._statuses),
            *(f"{each.text}. {each.hint.rstrip('.')}" for each in overview.unfinished),
            *(each.rstrip(".") for each in overview.unreadable[:_MOST_REMARKS]),
            *(plan.description for plan in plans[:_MOST_REMARKS]),
        ]

    @property
    def notable_nodes(self) -> list[Ref]:
        overview = self.overview
        return [
            ref
            for ref in self.hosts
            if not overview.is_well(ref)
            or overview.override_on(ref)
            or overview.health[ref].dissent
        ]

    def node(self, ref: Ref) -> str:
        assessment = self.overview.health[ref]
        return "; ".join([assessment.why, *assessment.dissent])

    def source(self, ref: Ref) -> str:
        status, trouble = self.overview.status_of(ref), self.overview.listing_trouble(ref)
        missing = [f"{len(status['missing'])} no longer found"] if status["missing"] else []
        remarks = [trouble.message] if trouble else [*missing, *status["notices"][:1]]
        if group := status.get("group"):
            counts = {"waiting for a hook": group["waiting"], "not replaced": group["notReplaced"]}
            remarks += [f"{len(each)} {words}" for words, each in counts.items() if each]
            remarks += [f"replacing {group['replacing']}"] if group["replacing"] else []
        return "; ".join(remarks) or "in sync"

    def sink(self, ref: Ref) -> SinkRow:
        overview = self.overview
        spec, state = overview.sinks[ref].spec, overview.states.get(ref)
        members = state.members if state else ()
        traffic = Counter(member.traffic for member in members)
        remarks = [trouble.message] if (trouble := trouble_of(state)) else []
        if conflict := self.conflicts.get(ref):  # The notes have its message.
            remarks = [conflict.reason if each == conflict.message else each for each in remarks]
        if state and state.failed_open:
            remarks.append("failed open: no member passes")
        elif traffic[Traffic.HELD]:
            remarks.append(f"{traffic[Traffic.HELD]} held")
        if traffic[Traffic.JOINING]:
            remarks.append(f"{traffic[Traffic.JOINING]} joining")
        if state and state.would:
            would = Counter(change.action for change in state.would)
            remarks.append("would " + ", ".join(f"{action} {n}" for action, n in would.items()))
        if freeze := overview.override_on(ref):
            remarks.append(f"frozen {freeze.description}")
        requires = [f"requires {', '.join(spec.requires)}"] if spec.requires else []
        requires += ["exclusive"] if state and state.is_exclusive else []
        unopened = None if self.is_whole else [Health.PASSING] * timeline.CELLS
        refs = (Ref("Workload", ref.namespace, each.workload) for each in members)
        recent = filter(None, (self._timelines.get(each, unopened) for each in refs))
        return SinkRow(
            ref,
            spec.effective_mode,
            members,
            traffic[Traffic.IN] + traffic[Traffic.HELD],
            timeline.of_sink([*recent]),
            "; ".join([*(remarks or ["in sync"]), *requires]),
        )

    def workload(self, ref: Ref) -> WorkloadRow:
        overview = self.overview
        assessment, places = overview.health[ref], overview.places[ref].values()
        since = assessment.decisive.since if assessment.decisive else None
        tally = Counter(place.traffic for place in places)
        traffic = ", ".join(f"{n} {word}" if len(tally) > 1 else word for word, n in tally.items())
        why = "" if assessment.health is Health.PASSING else assessment.why
        # Prefer a sink's reason for a hold. Its other reasons show only if the workload passes.
        notable = {Traffic.HELD} if why else set(Traffic) - {Traffic.IN}
        why = next((place.why for place in places if place.traffic in notable), why)
        why = why or next((each.summary for each in assessment.results if each.doubtful), "")
        pinned = f"pinned {assessment.pin.description}" if assessment.pin else ""
        stage = assessment.stage.description if assessment.stage else ""
        causes = [pinned, "" if stage in why else stage, why, *assessment.dissent]
        why = "; ".join(filter(None, [*causes, "" if stage else overview.group_remark(ref)]))
        why = why or ", ".join(map(_advice, assessment.advice))
        lasting = age(overview.now - since) if since else "-"
        return WorkloadRow(ref, assessment.word, lasting, traffic or "-", self._timelines[ref], why)


def _is_launching(assessment: Assessment) -> bool:
    """A server fails its checks while it starts, and that is no failure of the fleet's."""
    return assessment.stage is Stage.LAUNCHING


def _advice(result: CheckResult) -> str:
    if result.status is Health.PENDING or result.doubtful:
        return result.summary
    return result.name if result.status.serves else f"not {result.name}"
