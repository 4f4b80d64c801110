"""Finds what the present failures have in common."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pulsemap.health.assessment import Assessment
from pulsemap.model.health import Health
from pulsemap.model.kinds.workload import Workload

Assessed = Sequence[tuple[Workload, Assessment]]


def _failing(fleet: Assessed) -> Assessed:
    return [pair for pair in fleet if pair[1].health is Health.CRITICAL]


def shared_traits(fleet: Assessed) -> Iterator[str]:
    """Yields what four in five failures share, but no zone or node that holds every workload."""
    failing = _failing(fleet)
    traits: dict[str, Callable[[Workload, Assessment], str | None]] = {
        "are in the zone": lambda workload, _: workload.spec.zone,
        "share the reason:": lambda _, health: health.decisive.reason if health.decisive else None,
        "are on the node": lambda workload, _: workload.spec.node,
    }
    for words, trait in traits.items():
        for value, number in Counter(trait(*pair) for pair in failing).most_common(1):
            telling = "reason" in words or any(trait(*pair) != value for pair in fleet)
            if value and telling and number >= max(2, 0.8 * len(failing)):
                every = "Both" if number == 2 else f"All {number}"
                share = every if number == len(failing) else f"{number} of {len(failing)}"
                yield f"{share} failing workloads {words} {value}"


@dataclass(frozen=True)
class Group:
    """Workloads that fail the same check for the same reason."""

    check: str
    reason: str | None
    workloads: list[Workload]
    output: str  # Of the first of them.
    since: float | None

    @property
    def places(self) -> Iterator[str]:
        for word in ("zone", "node"):
            found = Counter(getattr(each.spec, word) for each in self.workloads)
            if None not in found and len(found) == 1:
                yield f"{word} {next(iter(found))}"
            elif None not in found and word == "zone":
                yield ", ".join(f"{number} in {zone}" for zone, number in found.most_common(4))


def groups(fleet: Assessed) -> list[Group]:
    """Returns the failures in groups, the largest first."""
    alike = defaultdict(list)
    for workload, assessment in _failing(fleet):
        if result := assessment.decisive:
            alike[result.name, result.reason].append((workload, result))
    found = []
    for (check, reason), pairs in alike.items():
        workloads, results = zip(*pairs, strict=True)
        since = min((result.since for result in results if result.since), default=None)
        found.append(Group(check, reason, [*workloads], results[0].output, since))
    return sorted(found, key=lambda each: -len(each.workloads))
