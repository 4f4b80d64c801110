"""The table's partitions, and the reads that span several of them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Generic, cast

from pulsemap.aws import Aws
from pulsemap.model.records.applies import Applies
from pulsemap.model.records.rounds import (
    CheckGroup,
    CheckShard,
    DispatchCursor,
    Heartbeat,
    ProbedStatus,
)
from pulsemap.model.resource import Metadata, Ref
from pulsemap.store.heartbeats import Heartbeats
from pulsemap.store.history import History
from pulsemap.store.items import Unreadable
from pulsemap.store.layout import P
from pulsemap.store.pages import Pages
from pulsemap.store.partition import Conflict, Partition, R, Row, retrying
from pulsemap.wiring import Part

if TYPE_CHECKING:
    from pulsemap.model.records.declared import Declared, Kept, Reaped
    from pulsemap.model.records.discovery import DiscoveryState
    from pulsemap.model.records.index import Bookmark, Lap, Selectors, SinkMembership, SinksByOwner
    from pulsemap.model.records.outbox import Announced, News, Sent, Unsent
    from pulsemap.model.records.override import Override, Plan, Recheck, Turn
    from pulsemap.model.records.sink_state import SinkState
    from pulsemap.model.records.uptime import Epoch, Pulse, Span


class _Lazy(Generic[R]):
    """A partition that is made on first use, so that a function imports only its own records."""

    def __init__(self, part: Part, record: str) -> None:
        self._part, self._record = part, f"pulsemap.model.records.{record}"

    def __get__(self, table: Table, owner: type) -> Partition[R]:
        if self not in table.opened:
            table.opened.setdefault(self, self._open(table, resolve_name(self._record)))
        return table.opened[self]

    def _open(self, table: Table, kind: type[R]) -> Partition[R]:
        return Partition(table.aws, table.name, self._part, kind, table.is_tolerant)


class _LazyPages(_Lazy[P]):
    def __init__(self, part: Part, pages: Part, record: str) -> None:
        super().__init__(part, record)
        self._parts = part, pages

    def __get__(self, table: Table, owner: type) -> Pages[P]:
        return cast("Pages[P]", super().__get__(table, owner))

    def _open(self, table: Table, kind: type[P]) -> Pages[P]:
        return Pages(table.aws, table.name, self._parts, kind, table.is_tolerant)


@dataclass(frozen=True)
class Snapshot:
    """Specs that were read while no apply ended, so they hold all of an apply or none of it."""

    rows: list[Row[Declared]]
    applies: Applies

    @cached_property
    def in_force(self) -> list[Declared]:
        open_ids = self.applies.open_ids
        return [each for row in self.rows if (each := row.value.in_force(open_ids))]


class Table:
    specs: _Lazy[Declared] = _Lazy(Part.SPEC, "declared:Declared")
    pushed: _Lazy[Declared] = _Lazy(Part.PUSHED, "declared:Declared")
    reaped: _Lazy[Reaped] = _Lazy(Part.REAPED, "declared:Reaped")
    kept: _Lazy[Kept] = _Lazy(Part.KEPT, "declared:Kept")
    statuses: _Lazy[ProbedStatus] = _Lazy(Part.STATUS, "rounds:ProbedStatus")
    cursors: _Lazy[DispatchCursor] = _Lazy(Part.CURSOR, "rounds:DispatchCursor")
    shards: _LazyPages[CheckShard] = _LazyPages(
        Part.CHECK_SHARD, Part.CHECK_PAGE, "rounds:CheckShard"
    )
    groups: _Lazy[CheckGroup] = _Lazy(Part.CHECK_GROUP, "rounds:CheckGroup")
    memberships: _LazyPages[SinkMembership] = _LazyPages(
        Part.MEMBERSHIP, Part.MEMBERSHIP_PAGE, "index:SinkMembership"
    )
    sinks_by_owner: _Lazy[SinksByOwner] = _Lazy(Part.SINKS_BY_OWNER, "index:SinksByOwner")
    selectors: _Lazy[Selectors] = _Lazy(Part.SELECTORS, "index:Selectors")
    laps: _Lazy[Lap] = _Lazy(Part.LAP, "index:Lap")
    bookmarks: _Lazy[Bookmark] = _Lazy(Part.BOOKMARK, "index:Bookmark")
    sinks: _LazyPages[SinkState] = _LazyPages(Part.SINK, Part.SINK_PAGE, "sink_state:SinkState")
    discoveries: _Lazy[DiscoveryState] = _Lazy(Part.DISCOVERY, "discovery:DiscoveryState")
    overrides: _Lazy[Override] = _Lazy(Part.OVERRIDE, "override:Override")
    rechecks: _Lazy[Recheck] = _Lazy(Part.RECHECK, "override:Recheck")
    turns: _Lazy[Turn] = _Lazy(Part.TURN, "override:Turn")
    plans: _Lazy[Plan] = _Lazy(Part.PLAN, "override:Plan")
    spans: _Lazy[Span] = _Lazy(Part.UPTIME, "uptime:Span")
    epochs: _Lazy[Epoch] = _Lazy(Part.EPOCH, "uptime:Epoch")
    pulses: _Lazy[Pulse] = _Lazy(Part.PULSE, "uptime:Pulse")
    # These four share a partition, in which each has a prefix of its own.
    news: _Lazy[News] = _Lazy(Part.OUTBOX, "outbox:News")
    unsent: _Lazy[Unsent] = _Lazy(Part.OUTBOX, "outbox:Unsent")
    sent: _Lazy[Sent] = _Lazy(Part.OUTBOX, "outbox:Sent")
    announced: _Lazy[Announced] = _Lazy(Part.OUTBOX, "outbox:Announced")

    def __init__(self, aws: Aws, name: str, tolerant: bool = False) -> None:
        self.aws, self.name, self.is_tolerant = aws, name, tolerant
        # Every reader of specs needs this one item, so a copy stands in for it if it is damaged.
        self.applies = Partition(aws, name, Part.APPLY, Applies, tolerant=True)
        self.applies_copy = Partition(aws, name, Part.APPLY_COPY, Applies, tolerant=True)
        self.heartbeats = Heartbeats(aws, name, Part.HEARTBEAT, Heartbeat, tolerant)
        self.history = History(aws, name)
        self.opened: dict[object, Partition[Any]] = {}

    def tolerant(self) -> Table:
        """Returns a new view of the table, whose reads skip the items that they cannot decode."""
        return Table(self.aws, self.name, tolerant=True)

    @property
    def unreadable(self) -> list[Unreadable]:
        """The items that this view's reads have skipped."""
        partitions = (*self.opened.values(), self.applies, self.heartbeats)
        return [error for each in partitions for error in each.unreadable.values()]

    def read_applies(self) -> Applies:
        """Raises Unreadable if it is not known which applies are open, as any guess could put
        half of one in force.
        """
        # This uses Query, because the read-only commands have no right to GetItem.
        partitions = self.applies, self.applies_copy
        for partition in partitions:
            partition.unreadable.clear()
            for found in partition.values():
                return found
        for partition in partitions:
            for error in partition.unreadable.values():
                raise error
        return Applies()

    def read_lap(self) -> Lap:
        from pulsemap.model.records.index import Lap

        return next(iter(self.tolerant().laps.values()), Lap())

    def snapshot(self, read: Callable[[], list[Row[Declared]]]) -> Snapshot:
        def attempt() -> Snapshot:
            before, rows, after = self.read_applies(), read(), self.read_applies()
            if before.ended != after.ended:
                raise Conflict("the manifests changed while they were being read")
            return Snapshot(rows, after)

        return retrying(attempt)

    def in_force(self, keys: Collection[str]) -> dict[str, Declared]:
        """Returns the versions in force of these specs. Unlike a snapshot, it may span an apply."""
        stored = [row.value for row in self.specs.among(keys).values()]
        open_ids = self.read_applies().open_ids if any(each.apply for each in stored) else set()
        return {each.key: spec for each in stored if (spec := each.in_force(open_ids))}

    def home_of(self, kind: str) -> Partition[Declared]:
        """Returns a kind's partition. Pushes have their own, so that a push runs no selectors."""
        return self.pushed if kind.endswith("HealthStatus") else self.specs

    def all_specs(self, but: Collection[str] = ()) -> list[Row[Declared]]:
        """Returns every spec except those of the kinds in `but`, in the reverse order of writing.

        A reader thus never sees a new workload without its checks, which would count as passing.
        """
        from pulsemap.model.kinds.registry import KINDS

        kinds = [k for k in reversed(KINDS) if self.home_of(k) is self.specs and k not in but]
        return [row for kind in kinds for row in self.specs.rows(f"{kind}/").values()]

    def pushes_of(self, owners: Iterable[Ref]) -> Iterator[Declared]:
        owned = {(owner.kind, f"{owner}/") for owner in owners}
        for kind in sorted({kind for kind, _ in owned}):
            prefixes = [prefix for each, prefix in owned if each == kind]
            yield from (row.value for row in self.pushed.under(prefixes))

    def sinks_of(self, owners: Collection[str]) -> set[str]:
        """Returns the keys of the sinks that the index has for these workloads and nodes."""
        from pulsemap.model.records.index import SinksByOwner

        items = self.sinks_by_owner.items_among({*map(SinksByOwner.bucket_of, owners)})
        buckets = (row.value.sinks for row in map(self.sinks_by_owner.open, items) if row)
        return {sink for each in buckets for key in each.keys() & owners for sink in each[key]}

    def rules(self) -> list[Row[Declared]]:
        """Returns the specs that do not grow with the fleet: all but workloads and nodes."""
        return self.all_specs(but=("Workload", "Node"))

    def current_selectors(self) -> Selectors | None:
        found = self.tolerant().selectors.values()
        return found[0] if found and found[0].ended == self.read_applies().ended else None

    def around(self, owners: Collection[Metadata], nodes: Collection[str]) -> list[Row[Declared]]:
        """Returns these nodes, and all that may check or route to them or to the other owners."""
        hosts = [*self.specs.among({str(Ref.node(name)) for name in nodes}).values()]
        if (selectors := self.current_selectors()) is None or selectors.specs is None:
            return hosts + self.rules()
        keys = selectors.candidates([*owners, *(row.value.resource.metadata for row in hosts)])
        plants = self.specs.rows("Plant/").values() if nodes else ()
        return [*hosts, *plants, *self.specs.among(keys).values()]

    def all_declared(self) -> list[Row[Declared]]:
        return [*self.all_specs(), *self.pushed.rows().values()]
