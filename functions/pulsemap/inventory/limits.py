"""The most that one stack holds. docs/manifests.md lists these limits."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pulsemap.model.base import Invalid
from pulsemap.model.fleet import Fleet
from pulsemap.model.kinds.checks import HealthChecks
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.records.index import IndexSummary
from pulsemap.model.resource import Ref, Resource

# A fleet of 100,000 has room to roll out.
MOST = {"workloads": 110_000, "nodes": 110_000, "checks": 5_000, "sinks": 2_000}
MOST["discoveries"] = 100  # Two at a time are listed, and each once a minute.
_INDEX = "kilobytes to index"
MOST[_INDEX] = 1_800_000  # A rebuild holds it all in memory, and some of it twice.
MOST_MEMBERS = 10_000
MOST_LABELS, MOST_LABEL_BYTES = 64, 16_384
MOST_CHECK_BYTES = 131_072  # A check shares an item with its targets.
MOST_DEPLOYED = 20_000  # A deploy must write them all within its timeout.
PER_MINUTE = 5000  # Workloads. A sweep rebuilds a fleet of ten times as many every ten minutes.


class Excess(NamedTuple):
    error: Invalid
    ref: Ref
    other: Ref | None = None  # The workload that is one too many for the sink `ref`.


def excesses(resources: Sequence[Resource], fleet: Fleet) -> Iterator[Excess]:
    """Yields the limits that are passed, each with the last resource that counts against it."""
    totals, last = Counter[str](), {}
    for each in resources:
        noun, number = _counts_as(each)
        targets = number * len(fleet.checked_by(each)) if isinstance(each, HealthChecks) else 0
        totals.update({noun: number, _INDEX: index_size([each]) + targets})
        last[noun] = last[_INDEX] = each.ref
    for noun in (each for each in MOST if each in last and totals[each] > MOST[each]):
        yield Excess(too_many(noun, totals[noun]), last[noun])
    positions = {each.ref: position for position, each in enumerate(resources)}
    for sink in fleet.sinks:
        members = [each.ref for each in fleet.members_of(sink)]
        if (total := len(members)) > most_members(sink):
            latest = max(members, key=positions.__getitem__, default=None)
            yield Excess(too_many_members(sink, total), sink.ref, latest)
    for checks in fleet.checks:
        for index, check in enumerate(checks.spec.health_checks):
            if (size := len(check.model_dump_json().encode())) > MOST_CHECK_BYTES:
                cause = f"the check has {size:,} bytes, and the limit is {MOST_CHECK_BYTES:,}"
                at = ("spec", "healthChecks", index)
                has_a_ca = check.definition and check.definition.tls_settings.ca
                also = (
                    ", or give only the CAs that it needs, such as one region's" if has_a_ca else ""
                )
                yield Excess(
                    Invalid(cause, f"Shorten what it sends or expects{also}.", at), checks.ref
                )
    for each in (*fleet.workloads, *fleet.nodes.values()):
        size = _size(labels := each.metadata.labels)
        if len(labels) > MOST_LABELS or size > MOST_LABEL_BYTES:
            cause = f"it has {len(labels)} labels of {size:,} bytes in all"
            hint = f"The limit is {MOST_LABELS} labels of {MOST_LABEL_BYTES:,} bytes."
            yield Excess(Invalid(cause, hint, ("metadata", "labels")), each.ref)


def index_size(resources: Iterable[Resource]) -> int:
    """Estimates the kilobytes that a rebuild needs for these specs. Each target needs one more."""
    labels = (resource.metadata.labels for resource in resources)
    return sum(4 + math.ceil((350 * len(each) + 2 * _size(each)) / 1000) for each in labels)


def minutes_between_rebuilds(workloads: int) -> int:
    return max(math.ceil(workloads / PER_MINUTE), 1)


def _size(labels: Mapping[str, str]) -> int:
    return len("".join([*labels, *labels.values()]).encode(errors="replace"))


def require_room(stack: IndexSummary, new: Sequence[Resource], old: Sequence[Resource]) -> None:
    """Raises Invalid if the stack would grow past a limit when these workloads replace those."""
    for noun, present, gain in (
        ("workloads", stack.workloads, len(new) - len(old)),
        (_INDEX, stack.kilobytes, index_size(new) - index_size(old)),
    ):
        if gain > 0 and present + gain > MOST[noun]:
            raise too_many(noun, present + gain)


def too_many(noun: str, number: int) -> Invalid:
    hint = "Remove some, or divide them among several stacks."
    return Invalid(f"the stack would have {number:,} {noun}, and the limit is {MOST[noun]:,}", hint)


def most_members(sink: Sink) -> int:
    return sink.MOST_MEMBERS or MOST_MEMBERS


def too_many_members(sink: Sink, number: int) -> Invalid:
    cause = f"the sink would have {number:,} members, and the limit is {most_members(sink):,}"
    return Invalid(cause, "Remove some, or divide them among several sinks.")


def require_deployable(number: int) -> None:
    if number > MOST_DEPLOYED:
        cause = f"this deploy declares {number:,} resources, and the limit is {MOST_DEPLOYED:,}"
        raise Invalid(cause, "Declare the workloads with `pulsemap apply`, or through the API.")


def _counts_as(resource: Resource) -> tuple[str, int]:
    if isinstance(resource, HealthChecks):
        return "checks", len(resource.spec.health_checks)
    nouns = {
        "Workload": "workloads",
        "Node": "nodes",
        "Plant": "checks",
        "Discovery": "discoveries",
    }
    return "sinks" if isinstance(resource, Sink) else nouns.get(resource.kind, ""), 1
