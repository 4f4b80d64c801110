"""Maintains a Workload for each member that others registered in an adopted sink."""

from collections.abc import Callable, Iterable, Set

from pulsemap.context import Context
from pulsemap.ec2 import find_instances, leaving_their_group
from pulsemap.model.endpoint import Listing, Observed
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.records.index import IndexedWorkload
from pulsemap.sinks.base import Adapter
from pulsemap.sources.base import Found
from pulsemap.sources.owned import Edit, Owned, stem_of


class SinkMemberSource:
    def __init__(self, context: Context, sink: Sink, workloads: Iterable[IndexedWorkload]) -> None:
        self._context, self._sink, self._by = context, sink, str(sink.ref)
        self._known = {
            each.member.key: each for each in workloads if each.found_in == self._by and each.member
        }

    def departed(self, unlisted: Set[str], deregistered: Set[str]) -> set[str]:
        """Returns the discovered endpoints that are no longer members of the sink."""
        # A listing says nothing of a member that pulsemap has deregistered, so EC2 is asked.
        instances = {
            key: instance
            for key in deregistered & self._known.keys()
            if (instance := self._known[key].workload.spec.instance_id)
        }
        aws = self._context.aws_at(self._sink.spec.location)
        alive = set(find_instances(aws, set(instances.values())))
        staying = alive - leaving_their_group(aws, alive)
        gone = {key for key, instance in instances.items() if instance not in staying}
        return gone | (self._known.keys() & unlisted)

    def delete(self, keys: Set[str]) -> None:
        members = [each.member for key, each in self._known.items() if key in keys]
        owned = Owned(self._context, self._sink.ref, map(stem_of, filter(None, members)))
        owned.write([Edit(row, None) for row in owned.rows])

    def record(
        self, adapter: Adapter, listing: Listing, taken: Set[str], go_on: Callable[[], bool]
    ) -> None:
        """Declares the members that no workload stands for, and updates those that changed."""
        spoken_for = taken - self._known.keys()
        news = {
            key: each.endpoint
            for key, each in listing.listed.items()
            if key not in spoken_for and each.observed is not Observed.DRAINING
            if key not in self._known or self._known[key].member != each.endpoint
        }
        sightings = adapter.identify(list(news.values())) if news else {}
        found = [
            Found(news[key], spec, news[key].attributes | self._sink.own_labels)
            for key, spec in sightings.items()
        ]
        owned = Owned(self._context, self._sink.ref, stems=())
        owned.write(owned.edits(found), go_on)
