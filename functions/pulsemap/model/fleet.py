"""Sorts declared resources by kind, and finds what each selector selects among them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Generic, TypeVar

from pulsemap.model.kinds.checks import HealthChecks
from pulsemap.model.kinds.discovery import Discovery
from pulsemap.model.kinds.node import Node
from pulsemap.model.kinds.plant import Plant
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.resource import Ref, Resource
from pulsemap.model.selector import Selector

R = TypeVar("R", bound=Resource)


def of_kind(kind: type[R], resources: Iterable[Resource]) -> list[R]:
    return sorted((r for r in resources if isinstance(r, kind)), key=lambda r: r.ref)


def selectors_of(sink: Sink) -> list[Selector]:
    by_label = (Selector(labels=each) for each in sink.member_labels)
    return [*filter(None, [sink.spec.workloads]), *by_label]


class _Pool(Generic[R]):
    """Finds what a selector selects at a cost that grows with the answer, not with the pool."""

    def __init__(self, resources: Sequence[R]) -> None:
        self._all = resources  # In the order of their refs.
        self._names = [each.ref[1:] for each in resources]
        self._labelled: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for position, each in enumerate(resources):
            for label in each.metadata.labels.items():
                self._labelled[each.metadata.namespace, *label].append(position)

    def select(self, namespace: str, *selectors: Selector | None) -> list[R]:
        found = {
            position
            for selector in selectors
            if selector
            for position in self._candidates(namespace, selector)
            if selector.admits(self._all[position].metadata.labels)
        }
        return [self._all[position] for position in sorted(found)]

    def _candidates(self, namespace: str, selector: Selector) -> Iterable[int]:
        if not (selector.names or selector.prefixes):
            labels = selector.labels.items()
            return min((self._labelled.get((namespace, *each), []) for each in labels), key=len)
        ranges = [(name, name + "\0") for name in selector.names]
        ranges += [(prefix, prefix + "\U0010ffff") for prefix in selector.prefixes]
        return chain.from_iterable(
            range(*(bisect_left(self._names, (namespace, end)) for end in ends)) for ends in ranges
        )


class Fleet:
    def __init__(self, resources: Sequence[Resource]) -> None:
        self.nodes = {node.name: node for node in of_kind(Node, resources)}
        self.plants = of_kind(Plant, resources)
        self.node_names = self.nodes.keys() | {plant.name for plant in self.plants}
        self.workloads = [self._on_its_node(each) for each in of_kind(Workload, resources)]
        self.discoveries = of_kind(Discovery, resources)
        self.checks = of_kind(HealthChecks, resources)
        self.sinks = sorted((r for r in resources if isinstance(r, Sink)), key=lambda r: r.ref)
        self._nodes, self._workloads = _Pool([*self.nodes.values()]), _Pool(self.workloads)

    def checked_by(self, checks: HealthChecks) -> Sequence[Workload | Node]:
        if checks.spec.nodes:
            return self._nodes.select("", checks.spec.nodes)
        return self._workloads.select(checks.metadata.namespace, checks.spec.workloads)

    def members_of(self, sink: Sink) -> list[Workload]:
        return self._workloads.select(sink.metadata.namespace, *selectors_of(sink))

    def may_supply(self, namespace: str, selector: Selector | None) -> bool:
        """Returns whether a Discovery may find something that this selector selects."""
        return any(
            selector and each.may_match(selector) for each in self._discoveries_in(namespace)
        )

    def samples_for(self, namespace: str, selector: Selector | None) -> list[tuple[Ref, Workload]]:
        """Returns each Discovery whose workloads this selector selects, with a sample workload."""
        return [
            (each.ref, sample)
            for each in self._discoveries_in(namespace)
            if selector and each.always_matches(selector) and (sample := each.sample)
        ]

    def _discoveries_in(self, namespace: str) -> list[Discovery]:
        return [each for each in self.discoveries if each.metadata.namespace == namespace]

    def _on_its_node(self, workload: Workload) -> Workload:
        node, spec = self.nodes.get(workload.spec.node or ""), workload.spec
        if node is None:
            return workload
        instance_id, zone = spec.instance_id or node.spec.instance_id, spec.zone or node.spec.zone
        return workload.revised(spec=spec.revised(instance_id=instance_id, zone=zone))
