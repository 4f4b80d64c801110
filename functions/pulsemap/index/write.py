"""Writes the index of a scope into the stored checks, memberships and sinks by owner."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic, NamedTuple, Self, TypeVar

from pulsemap.aws import AWS_ERRORS, side_by_side
from pulsemap.index import merge
from pulsemap.index.inputs import Inputs
from pulsemap.index.kept import new_marks
from pulsemap.index.merge import Scope
from pulsemap.model.records.declared import Kept
from pulsemap.model.records.index import SinkMembership, SinksByOwner
from pulsemap.model.records.rounds import IndexedCheck, source_of
from pulsemap.model.resource import Ref
from pulsemap.store.items import Item, TooLarge, Unreadable
from pulsemap.store.pages import Pages
from pulsemap.store.partition import RACES, Conflict, Partition, Stored, retrying, value_of
from pulsemap.store.table import Table

R = TypeVar("R", IndexedCheck, SinkMembership, SinksByOwner)
Items = Mapping[str, Item | None]  # By key. None stands for a record that is not stored.
Merge = Callable[[R | None, R, Scope], R | None]
Written = tuple[str, R | None, R | None]  # A key, and its record before and after a write.


class StoredIndex(NamedTuple):
    """The records to bring up to date, as they were read. Each write is conditional on them.

    They must be no newer than the specs, so that a write from older specs loses to one from newer.
    """

    checks: Items
    memberships: Items
    sinks_by_owner: Items


@dataclass(frozen=True)
class CheckChange:
    """The outline of a check before and after a write."""

    old: IndexedCheck | None
    new: IndexedCheck | None
    newcomers: Collection[str] = ()  # The names of the targets that have no valid status.
    departed: Collection[str] = ()  # The keys of the statuses that nothing expects any more.

    @classmethod
    def of(cls, old: IndexedCheck | None, new: IndexedCheck | None) -> Self:
        before, after = ({t.name: t for t in each.targets} if each else {} for each in (old, new))
        known = {(target.name, target.fingerprint) for target in before.values()}
        newcomers = [t.name for t in after.values() if (t.name, t.fingerprint) not in known]
        departed = [old.status_of(before[name]) for name in before if old and name not in after]
        return cls(old and old.outline, new and new.outline, newcomers, departed)


@dataclass
class IndexRun:
    """One run of the indexer, and what it has changed so far."""

    table: Table
    inputs: Inputs
    checks: dict[str, CheckChange] = field(default_factory=dict)
    sinks: set[str] = field(default_factory=set)  # Those whose membership has changed.
    gain: int = 0  # How many more workloads the buckets have.
    failures: list[Exception] = field(default_factory=list)

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except (Conflict, TooLarge, *AWS_ERRORS) as error:
            self.failures.append(error)


def write(run: IndexRun, stored: StoredIndex, now: float) -> None:
    """Raises Conflict after marking workloads that a selector has lost: read again, and retry."""
    table, inputs, index = run.table, run.inputs, run.inputs.index
    merge_members = partial(merge.membership, unreadable=index.unreadable)
    buckets = _Records(run, table.sinks_by_owner, stored.sinks_by_owner, merge.sinks_by_owner)
    memberships = _Records(run, table.memberships, stored.memberships, merge_members)
    checks = _Records(run, table.checks, stored.checks, merge.check)

    def save(mark: Kept) -> None:
        table.kept.put(mark, inputs.kept.get(mark.key) or table.kept.unreadable.get(mark.key))

    old = memberships.compare(index.memberships), checks.compare(index.checks)
    if marks := new_marks(index, inputs.scope, *old, now):
        list(side_by_side(save, marks))
        raise Conflict("some workloads were marked, and keep checks that this index lacks")
    empty = [SinksByOwner(bucket=key, by_owner={}) for key in stored.sinks_by_owner]
    list(buckets.compare(empty + index.sinks_by_owner))

    # The checks are written last, so that a workload's first status finds its sinks.
    for _, before, after in buckets.write():
        run.gain += (after.workloads if after else 0) - (before.workloads if before else 0)
    run.sinks.update(key for key, *_ in memberships.write())
    run.checks.update((key, CheckChange.of(old, new)) for key, old, new in checks.write())


class _Records(Generic[R]):
    """Merges each record's `part`, which has the scope's entries, into what is stored."""

    def __init__(self, run: IndexRun, partition: Partition[R], items: Items, how: Merge[R]) -> None:
        self._run, self._scope, self._items = run, run.inputs.scope, items
        self._partition: Partition[R] = partition
        self._how: Merge[R] = how
        self._parts: dict[str, R] = {}
        self._outdated: dict[str, Stored[R]] = {}
        self._overtaken: set[str] = set()  # Another indexer has written these since they were read.

    def compare(self, parts: Iterable[R]) -> Iterator[R]:
        """Finds the records that must change, and yields those of them that are stored."""
        self._parts = {part.key: part for part in parts}
        # An unreadable check keeps what is stored, which is the only record of its targets.
        refs = self._run.inputs.index.unreadable
        keys = {*self._items, *(self._parts if self._scope.is_whole else ())}
        if self._partition is self._run.table.checks:
            keys = {key for key in keys if self._source(key) not in refs}

        def compare_one(key: str) -> R | None:
            stored = self._open(key)
            if self._merged(key, stored, self._scope) == (value_of(stored) or stored):
                return None
            # A rebuild opens the record again to write it, as all of them may not fit in memory.
            self._outdated[key] = None if self._scope.is_whole else stored
            return value_of(stored)

        return filter(None, side_by_side(compare_one, sorted(keys)))

    def write(self) -> Iterator[Written[R]]:
        def write_one(key: str) -> Written[R] | None:
            with self._run.noting_failure():
                return retrying(partial(self._write, key), RACES)
            return None

        return filter(None, side_by_side(write_one, sorted(self._outdated)))

    def _write(self, key: str) -> Written[R] | None:
        is_first_try = key in self._outdated
        stored = (self._outdated.pop(key) or self._open(key)) if is_first_try else self._latest(key)
        old, new = value_of(stored), self._merged(key, stored, self._scope)
        if key in self._overtaken:
            # Another indexer wrote this record first. Skip the workloads that have changed since
            # the specs were read, because their own events will index them.
            was: Mapping[str, object] = old.by_owner if old else {}
            now: Mapping[str, object] = new.by_owner if new else {}
            owners = {o for o in {*was, *now} if o in self._scope and was.get(o) != now.get(o)}
            changed = self._run.inputs.outdated(self._run.table, owners, self._source(key))
            new = self._merged(key, stored, replace(self._scope, skipped=changed))
        if new and new != old:
            return key, old, self._partition.put(new, stored).value
        if stored and not new:
            self._partition.delete(stored)
            return key, old, None
        return None

    def _merged(self, key: str, stored: Stored[R], scope: Scope) -> R | None:
        if isinstance(stored, Unreadable) and not scope.is_whole:
            raise merge.NeedsRebuild
        part = self._parts.get(key)
        return self._how(value_of(stored), part, scope) if part else None

    def _source(self, key: str) -> Ref | None:
        """Returns the HealthChecks, Plant or sink that a record is derived from."""
        if self._partition is self._run.table.checks:
            return source_of(key.rpartition("/")[0])
        return Ref.parse(key) if self._partition is self._run.table.memberships else None

    def _open(self, key: str) -> Stored[R]:
        if (item := self._items.get(key)) is None or not isinstance(self._partition, Pages):
            return self._partition.opened(item) if item else None
        with suppress(Conflict):  # Its pages have been replaced.
            row = self._partition.part_of(item, self._scope.touches)
            return row or self._partition.unreadable[key]
        return self._latest(key)

    def _latest(self, key: str) -> Stored[R]:
        self._overtaken.add(key)
        if not isinstance(pages := self._partition, Pages):
            return self._partition.stored(key)
        pages.unreadable.pop(key, None)
        return pages.part(key, self._scope.touches) or pages.unreadable.get(key)
