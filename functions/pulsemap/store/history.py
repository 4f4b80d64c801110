"""Each event is stored twice: by its subject, for `why`, and by its time, for `status`."""

from collections.abc import Callable, Iterable
from itertools import islice

from pulsemap.aws import Aws
from pulsemap.model.records.history import KEPT, Event, moment
from pulsemap.store.batches import expiring_at, write_all
from pulsemap.store.items import Unreadable, encode
from pulsemap.store.partition import Partition
from pulsemap.wiring import Part


class History:
    """Reads and writes events. Unreadable events are skipped, as no traffic depends on them."""

    def __init__(self, aws: Aws, table: str) -> None:
        self._aws, self._table = aws, table
        self._by_subject = Partition(aws, table, Part.HISTORY, Event, tolerant=True)
        self._by_time = Partition(aws, table, Part.TIMELINE, Event, tolerant=True)

    @property
    def unreadable(self) -> list[Unreadable]:
        return [*self._by_subject.unreadable.values(), *self._by_time.unreadable.values()]

    def read(
        self,
        since: float,
        subject: str = "",
        limit: int | None = None,
        wanted: Callable[[Event], bool] | None = None,
        until: float | None = None,
    ) -> list[Event]:
        """Returns the last events, oldest first. `since` also hides those that have expired."""
        partition, prefix = (self._by_subject, f"{subject}/") if subject else (self._by_time, "")
        first = prefix + moment(since)  # DynamoDB may delete an expired item days late.
        last = f"{prefix}{'' if until is None else moment(until)}~"
        newest = partition.backwards(first, last, None if wanted else limit)
        return sorted(islice(filter(wanted, newest), limit), key=lambda each: each.order)

    def write(self, events: Iterable[Event]) -> None:
        by_subject = {each.key: each for each in events}
        items = [
            expiring_at(each.latest + KEPT, encode(part, key, each))
            for each in by_subject.values()
            for part, key in ((Part.HISTORY, each.key), (Part.TIMELINE, each.id))
        ]
        write_all(self._aws, self._table, items)
