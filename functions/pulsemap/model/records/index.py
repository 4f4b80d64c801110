"""The records of the index: which workloads each sink selects, and the reverse."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Annotated, ClassVar, Self

from pydantic import Field

from pulsemap.model.base import Keyed, Paged, Record, digest
from pulsemap.model.endpoint import Endpoint
from pulsemap.model.formats import added, needs_format
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.records.declared import Reaped
from pulsemap.model.resource import Metadata, Ref


class ExpectedStatus(Record):
    """A status that a workload should have, according to the specs."""

    check: str
    shard: int = 0  # Only the first release reads this, and it requires it.
    owner: str
    definition: str
    fingerprint: str
    period: float
    of_node: bool = False
    ttl: float | None = None
    reap_after: float | None = None
    advisory: Annotated[bool, needs_format(2)] = added(False)


class IndexedWorkload(Record):
    """A workload, with all that is needed to look up its health."""

    workload: Workload
    # The statuses of the workload's own checks, and of its node's checks.
    expected: tuple[ExpectedStatus, ...] = Field(default=(), alias="expects")
    node_missing: bool = False
    reaped: Reaped | None = None
    # For a discovered workload: the sink or the Discovery that found it, and how it knows it.
    found_in: str | None = None
    member: Endpoint | None = None
    unmatched: bool = added(False)
    withdrawn: bool = added(False)
    by_api: bool = added(False)  # It registered itself.
    since: int = added(0)  # When it got its address.
    # The end of the workload's uid, and the key of its Node or Plant, to see that they still exist.
    uid: str = added("")
    host: str = added("")
    # The error message, if a spec that the workload's health depends on cannot be read.
    unreadable: str = added("")
    # An apply took it out of the sink. It stays until this lap ends, which indexes its successors.
    leaves_after: int = added(0)

    @property
    def owners(self) -> list[Ref]:
        """The workload and its node, whose statuses both count for the workload."""
        node = self.workload.spec.node
        return [self.workload.ref, *([Ref.node(node)] if node else [])]


class SinkMembership(Paged):
    """The workloads that a sink selects, so that a sync reads no others."""

    LISTS: ClassVar = {"workloads": attrgetter("workload.metadata.name")}

    sink: str
    version: str  # Of the sink's spec. `is_for` compares it.
    workloads: tuple[IndexedWorkload, ...] = Field(alias="subjects")
    selector: str = added("")  # A digest of what the sink selects by.
    # Until the end of this lap, workloads may be missing or be here by an earlier selector.
    incomplete_until: int = added(0)

    @property
    def key(self) -> str:
        return self.sink

    @property
    def by_owner(self) -> dict[str, IndexedWorkload]:
        return {str(each.workload.ref): each for each in self.workloads}

    @property
    def awaits_a_lap(self) -> bool:
        return bool(self.incomplete_until) or any(each.leaves_after for each in self.workloads)

    def is_for(self, version: str) -> bool:
        return self.version.removesuffix("+") == version

    def as_head(self, pages: int) -> Self:
        # The first release would act on a part as if it were the whole. Given a version that is
        # not the sink's, it leaves the sink alone and builds the membership again.
        is_part = pages or self.incomplete_until
        return self.revised(version=self.version.removesuffix("+") + "+" * bool(is_part))


class SinksByOwner(Keyed):
    """The sinks that depend on each owner of a status. Owners are spread over 256 buckets."""

    bucket: str
    sinks: dict[str, tuple[str, ...]]

    @property
    def key(self) -> str:
        return self.bucket

    @property
    def by_owner(self) -> dict[str, tuple[str, ...]]:
        return self.sinks

    @staticmethod
    def bucket_of(owner: str) -> str:
        return digest(owner)[:2]


class Selectors(Keyed):
    """Tells which HealthChecks and sinks may select a workload or a node, without their specs."""

    ended: int  # It is out of date once another apply has ended.
    # For each term, the keys of the specs that select only what has that term. It is None if
    # they do not fit an item, and then all checks and sinks have to be read.
    specs: dict[str, tuple[str, ...]] | None = None

    @property
    def key(self) -> str:
        return "all"

    @staticmethod
    def label_term(namespace: str, key: str, value: str) -> str:
        return f"{namespace} {key}={value}"

    @staticmethod
    def prefix_term(namespace: str, prefix: str) -> str:
        return f"{namespace}/{prefix}"

    def candidates(self, owners: Iterable[Metadata]) -> set[str]:
        terms = set[str]()
        for owner in owners:
            namespace, name = owner.namespace, owner.name
            terms.update(self.label_term(namespace, *each) for each in owner.labels.items())
            terms.update(self.prefix_term(namespace, name[:n]) for n in range(len(name) + 1))
        return {key for term in terms for key in (self.specs or {}).get(term, ())}


class Lap(Keyed):
    """How far the indexer is on its way through all nodes and workloads, in the order of keys."""

    number: int = 1
    after: str = ""  # The key of the last one that this lap has indexed.
    hurry_until: int = 0  # To the end of this lap, one share follows another without a pause.
    stamp: str = ""  # A digest of the applies, checks and sinks that the laps are allowing for.
    counted: int = 0  # The workloads up to `after`.
    # All of them, by the last lap and the changes since. It is 0 for a fleet of one share.
    workloads: int = 0

    @property
    def key(self) -> str:
        # After a rollback the first release may find this in the stream, and takes it for a sink.
        return "Stack//lap"

    @property
    def hurries(self) -> bool:
        return self.number <= self.hurry_until

    def lets_go(self, member: IndexedWorkload) -> bool:
        """Returns whether a member that an apply took out has waited for its successors.

        A second apply may have replaced those too, so it waits for that lap as well, but no longer.
        """
        return 0 < member.leaves_after < self.number - self.hurries


class Bookmark(Keyed):
    """How far the sweep has looked through a partition for items that nothing needs."""

    partition: str
    after: str

    @property
    def key(self) -> str:
        return self.partition
