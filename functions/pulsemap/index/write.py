"""Writes the index of a scope into the stored checks, memberships and sinks by owner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, TypeVar

from pulsemap.aws import AWS_ERRORS, side_by_side
from pulsemap.index import merge
from pulsemap.index.inputs import Inputs
from pulsemap.index.kept import new_marks
from pulsemap.index.merge import Scope
from pulsemap.model.records.declared import Kept
from pulsemap.model.records.index import Lap, SinkMembership, SinksByOwner
from pulsemap.model.records.rounds import CheckShard, source_of
from pulsemap.store.items import Item, TooLarge, Unreadable
from pulsemap.store.pages import PagedRow, Pages, may_have
from pulsemap.store.partition import Conflict, Partition, Row
from pulsemap.store.table import Table

R = TypeVar("R", CheckShard, SinkMembership, SinksByOwner)
Items = Mapping[str, Item | None]  # By key. None stands for a record that is not stored.

_RACES = 8  # Attempts. Each lost race means that another indexer has made progress.


@dataclass(frozen=True)
class Stored:
    """The records to bring up to date, as they were read. Each write is conditional on them.

    They must be no newer than the specs, so that a write from older specs loses to one from newer.
    """

    checks: Items
    memberships: Items
    sinks_by_owner: Items


@dataclass(frozen=True)
class CheckChange:
    """The outline of a check before and after a write."""

    old: CheckShard | None
    new: CheckShard | None
    newcomers: Collection[str] = ()  # The names of the targets that have no valid status.
    departed: Collection[str] = ()  # The keys of the statuses that nothing expects any more.


@dataclass
class Job:
    """One run of the indexer, and what it has changed so far."""

    table: Table
    inputs: Inputs
    lap: Lap
    hurry: Callable[[], int]  # Has a whole lap run from now on, and returns its number.
    checks: dict[str, CheckChange] = field(default_factory=dict)
    sinks: set[str] = field(default_factory=set)  # Those whose membership has changed.
    failures: list[Exception] = field(default_factory=list)  # One record's blocks no other.

    def lap_to_come(self) -> int:
        """Returns the lap by whose end the workloads outside the scope are indexed too, if any."""
        return 0 if self.inputs.scope.is_whole else self.hurry()


def write(job: Job, stored: Stored, now: float) -> None:
    """The checks are written last, so that a workload's first status finds its sinks."""
    table = job.table
    memberships, checks = _Memberships(job, table.memberships), _Checks(job, table.shards)
    before = memberships.read(stored.memberships), checks.read(stored.checks)
    if marks := new_marks(job.inputs.index, job.inputs.scope, *before, now):
        job.inputs = job.inputs.with_marks(table, side_by_side(partial(_mark, job), marks))
    index = job.inputs.index
    empty = [SinksByOwner(bucket=key, sinks={}) for key in stored.sinks_by_owner]
    buckets = dict.fromkeys(each.key for each in index.sinks_by_owner) | {**stored.sinks_by_owner}
    _Buckets(job, table.sinks_by_owner).write(buckets, empty + index.sinks_by_owner)
    memberships.write(stored.memberships, index.memberships)
    # An unreadable check keeps what is stored, which is the only record of its targets.
    kept = {each.key for each in index.shards if source_of(each.check) in index.unreadable}
    checks.write({key: e for key, e in stored.checks.items() if key not in kept}, index.shards)


def _mark(job: Job, mark: Kept) -> Row[Kept]:
    kept = job.table.kept
    return kept.put(mark, job.inputs.kept.get(mark.key) or kept.unreadable.get(mark.key))


class _Writer(ABC, Generic[R]):
    """Merges each record's `part`, which has the scope's entries, into what is stored."""

    def __init__(self, job: Job, partition: Partition[R]) -> None:
        self.job, self.scope = job, job.inputs.scope
        self.partition: Partition[R] = partition
        self._opened: dict[int, Row[R] | Unreadable] = {}  # By the id of an item in `Stored`.

    @abstractmethod
    def merged(self, old: R | None, part: R, scope: Scope) -> R: ...

    @abstractmethod
    def put(self, new: R, over: Row[R] | Unreadable | None) -> None: ...

    def sources(self, part: R) -> list[str]:
        """Returns the key of the spec that the record is derived from, if there is one."""
        return []

    def deleted(self, key: str, old: R | None) -> None:
        return

    def may_differ(self, item: Item, part: R) -> bool:
        return may_have(item, self.scope.touches) or any(key in self.scope for key in part.by_owner)

    def read(self, items: Items) -> list[R]:
        """Returns the stored records that may have entries in the scope."""
        wanted = [each for each in items.values() if each and may_have(each, self.scope.touches)]
        self._opened = dict(zip(map(id, wanted), side_by_side(self._open, wanted), strict=True))
        return [each.value for each in self._opened.values() if isinstance(each, Row)]

    def write(self, items: Items, parts: Iterable[R]) -> None:
        by_key = {each.key: each for each in parts}

        def one(key: str) -> None:
            item, part = items[key], by_key.get(key)
            try:
                if part and (not item or self.may_differ(item, part)):
                    self._update(item, part)
                elif item and not part:
                    self._delete(key, self._open(item))
            except (Conflict, TooLarge, *AWS_ERRORS) as error:
                self.job.failures.append(error)

        list(side_by_side(one, sorted(items)))

    def _update(self, item: Item | None, part: R) -> None:
        """After a lost race it tries this record alone, which is quick enough to win the next."""
        for race in range(_RACES - 1):
            with suppress(Conflict):
                return self._attempt(self.partition.item(part.key) if race else item, part, race)
        return self._attempt(self.partition.item(part.key), part, _RACES)

    def _attempt(self, item: Item | None, part: R, lost_races: int) -> None:
        over = self._open(item) if item else None
        old = over.value if isinstance(over, Row) else None
        new = self.merged(old, part, self.scope)
        if lost_races:  # The record is newer than the specs. The stream has those that changed.
            differing = merge.differing(old.by_owner if old else {}, new.by_owner)
            owners = {key for key in differing if key in self.scope}
            outdated = self.job.inputs.outdated(self.job.table, owners, self.sources(part))
            new = self.merged(old, part, self.scope.without(outdated))
        if isinstance(over, Unreadable):
            self.job.lap_to_come()
        if not (isinstance(over, PagedRow) and over.is_same(new)):
            self.put(new, over)

    def _open(self, item: Item) -> Row[R] | Unreadable:
        partition, key = self.partition, item["sk"]["S"]
        if id(item) in self._opened:
            return self._opened[id(item)]
        if isinstance(partition, Pages):
            return partition.part_of(item, self.scope.touches) or partition.unreadable[key]
        return partition.open(item) or partition.unreadable[key]

    def _delete(self, key: str, over: Row[R] | Unreadable) -> None:
        self.job.lap_to_come()  # It may be a shard of format 1, whose targets its check now needs.
        self.partition.delete(over)
        self.deleted(key, over.value if isinstance(over, Row) else None)


class _Buckets(_Writer[SinksByOwner]):
    def merged(self, old: SinksByOwner | None, part: SinksByOwner, scope: Scope) -> SinksByOwner:
        declared = self.job.inputs.index.declared if scope.named is None else None
        return merge.sinks_by_owner(old, part, scope, declared)

    def put(self, new: SinksByOwner, over: Row[SinksByOwner] | Unreadable | None) -> None:
        if new.sinks and not (isinstance(over, Row) and over.value == new):
            self.partition.put(new, over)
        elif over and not new.sinks:
            self.partition.delete(over)


class _Memberships(_Writer[SinkMembership]):
    def may_differ(self, item: Item, part: SinkMembership) -> bool:
        # A lap that hurries begins by comparing every sink's version.
        return (self.job.lap.hurries and not self.job.lap.after) or super().may_differ(item, part)

    def merged(
        self, old: SinkMembership | None, part: SinkMembership, scope: Scope
    ) -> SinkMembership:
        lap = self.job.lap
        new = merge.membership(old, part, scope, self.job.inputs.index.unreadable, lap)
        # The first release stored no digest of the selector, so the version may vouch for it.
        same_selector = old and (old.selector == part.selector or old.is_for(part.version))
        # A lap that nothing hurries to was noted before the lap's item was lost.
        if old is None or not same_selector or old.incomplete_until > lap.hurry_until:
            return new.revised(incomplete_until=self.job.lap_to_come())
        waits = old.incomplete_until >= lap.number and not scope.is_whole
        return new.revised(incomplete_until=old.incomplete_until if waits else 0)

    def put(self, new: SinkMembership, over: Row[SinkMembership] | Unreadable | None) -> None:
        self.partition.put(new, over)
        self.job.sinks.add(new.sink)

    def sources(self, part: SinkMembership) -> list[str]:
        return [part.sink]

    def deleted(self, key: str, old: SinkMembership | None) -> None:
        self.job.sinks.add(key)


class _Checks(_Writer[CheckShard]):
    def merged(self, old: CheckShard | None, part: CheckShard, scope: Scope) -> CheckShard:
        return merge.check(old, part, scope)

    def put(self, new: CheckShard, over: Row[CheckShard] | Unreadable | None) -> None:
        old = over.value if isinstance(over, Row) else None
        if anew := old is None or merge.is_redefined(old, new):
            self.job.lap_to_come()
        head = self.job.table.shards.put(new, over, anew).value
        before = {each.name: each for each in old.targets} if old else {}
        known = {(each.name, each.fingerprint) for each in before.values()}
        newcomers = [
            each.name for each in new.targets if (each.name, each.fingerprint) not in known
        ]
        gone = before.keys() - {each.name for each in new.targets}
        departed = [new.status_of(before[name]) for name in sorted(gone)]
        self.job.checks[new.key] = CheckChange(
            old and old.outline, head.outline, newcomers, departed
        )

    def sources(self, part: CheckShard) -> list[str]:
        return [str(source_of(part.check))]

    def deleted(self, key: str, old: CheckShard | None) -> None:
        if old and old.number == 0:
            self.job.checks[key] = CheckChange(
                old.outline, None, (), [*map(old.status_of, old.targets)]
            )
