"""Reads what a deploy may change. It only counts the rest of the fleet, which may be large."""

from collections import Counter
from collections.abc import Iterable, Sequence

from pulsemap.inventory import limits
from pulsemap.model.kinds.discovery import Discovery
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.kinds.status import PushedStatus
from pulsemap.model.records.declared import DEPLOY, Declared
from pulsemap.model.resource import Resource
from pulsemap.store.partition import Row
from pulsemap.store.table import Table

_AT_A_TIME = 5000  # Workloads and nodes that are held to be counted.


class DeployReader:
    """A `Read` for a Catalog. Afterwards `unread` is the tally of what it left out."""

    def __init__(self, resources: Sequence[Resource] = ()) -> None:
        self._refs = {each.ref for each in resources}
        self._sinks = [each for each in resources if isinstance(each, Sink)]
        finders = (each for each in resources if isinstance(each, Discovery | Sink))
        self._labels = {str(each.ref): each.own_labels for each in finders}
        self._relabelled: set[str] = set()  # The owners whose labels or name may change.
        self.unread = Counter[object]()

    def __call__(self, table: Table) -> list[Row[Declared]]:
        self.unread = Counter()
        rules = table.rules()
        self._relabelled = {
            each.key
            for row in rules
            for each in (row.value, row.value.before)
            if each and isinstance(each.resource, Discovery | Sink)
            if each.declared_by == DEPLOY or each.key in self._labels
            if each.resource.own_labels != self._labels.get(each.key)
        }
        rows = [*self._owners(table, "Workload/"), *self._owners(table, "Node/"), *rules]
        owners = {
            each.health_owner for each in (*self._refs, *(r.value.resource.ref for r in rows))
        }
        for row in table.pushed.each():
            push = row.value.resource
            if self._concerns(row.value) or (
                isinstance(push, PushedStatus) and push.owner in owners
            ):
                rows.append(row)
        return rows

    def _owners(self, table: Table, prefix: str) -> Iterable[Row[Declared]]:
        open_ids, others = table.read_applies().open_ids, list[Resource]()
        # An open apply is forgotten once no spec names it, so one spec of each is kept.
        unnamed = set[str | None](open_ids)
        for row in table.specs.each(prefix):
            if self._concerns(row.value) or row.value.apply in unnamed:
                unnamed.discard(row.value.apply)
                yield row
            elif spec := row.value.in_force(open_ids):
                others.append(spec.resource)
            if len(others) == _AT_A_TIME:
                self.unread += limits.tally(others, self._sinks)
                others.clear()
        self.unread += limits.tally(others, self._sinks)

    def _concerns(self, declared: Declared) -> bool:
        versions = (declared, declared.before or declared)
        # An updater's static targets have its label, and go with it whoever declared them.
        is_static = any(
            each.resource.metadata.labels.get("pulsemap/sink-kind") == "LoadBalancer"
            for each in versions
        )
        is_deployed = any(each.declared_by == DEPLOY for each in versions)
        is_relabelled = declared.declared_by in self._relabelled
        return is_static or is_deployed or is_relabelled or declared.resource.ref in self._refs
