"""The records of the index: which workloads each sink selects, and the reverse."""

from operator import attrgetter
from typing import ClassVar

from pydantic import Field

from pulsemap.model.base import Keyed, Paged, Record, digest, omit_default
from pulsemap.model.endpoint import Endpoint
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.records.declared import Reaped, Stage
from pulsemap.model.resource import Ref


class ExpectedStatus(Record):
    """A status that a workload should have, according to the specs."""

    check: str
    owner: str
    definition: str
    fingerprint: str
    period: float
    of_node: bool = False
    ttl: float | None = None
    reap_after: float | None = None
    advisory: bool = omit_default(False)
    role: str | None = None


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
    unmatched: bool = omit_default(False)
    withdrawn: bool = omit_default(False)
    stage: Stage | None = None
    by_api: bool = omit_default(False)  # It registered itself.
    since: int = omit_default(0)  # When it got its address.
    # The end of the workload's uid, and the key of its Node or Plant, to see that they still exist.
    uid: str = omit_default("")
    host: str = omit_default("")
    # The error message, if a spec that the workload's health depends on cannot be read.
    unreadable: str = omit_default("")

    @property
    def owners(self) -> list[Ref]:
        """The workload and its node, whose statuses both count for the workload."""
        node = self.workload.spec.node
        return [self.workload.ref, *([Ref.node(node)] if node else [])]


class SinkMembership(Paged):
    """The workloads that a sink selects, so that a sync reads no others."""

    LISTS: ClassVar = {"workloads": attrgetter("workload.metadata.name")}

    sink: str
    version: str  # Of the sink's spec. A sync waits while the spec has another.
    workloads: tuple[IndexedWorkload, ...] = Field(alias="subjects")
    selector: str = ""  # A digest of what the sink selects by.

    @property
    def key(self) -> str:
        return self.sink

    @property
    def by_owner(self) -> dict[str, IndexedWorkload]:
        return {str(each.workload.ref): each for each in self.workloads}


class SinksByOwner(Keyed):
    """Every workload, and each node in use, with its sinks. They are spread over 256 buckets."""

    bucket: str
    by_owner: dict[str, tuple[str, ...]] = Field(alias="sinks")

    @property
    def key(self) -> str:
        return self.bucket

    @property
    def workloads(self) -> int:
        return sum(owner.startswith("Workload/") for owner in self.by_owner)

    @staticmethod
    def bucket_of(owner: str) -> str:
        return digest(owner)[:2]


class IndexSummary(Keyed):
    """What the last rebuild of the index went by, and how large the fleet is."""

    applies: int = -1  # How many had ended. The index is out of date once another has.
    swept_at: float | None = None  # When a sweep last read all of a large fleet.
    workloads: int = 0  # Registrations keep this count up to date between rebuilds.
    kilobytes: int = 0  # As `inventory.limits` estimates them.

    @property
    def key(self) -> str:
        return "all"
