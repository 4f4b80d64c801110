"""A resource as the table holds it, and the marks that pulsemap puts on workloads."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from pulsemap.model.base import Keyed, omit_default
from pulsemap.model.endpoint import Endpoint
from pulsemap.model.kinds.registry import AnyResource
from pulsemap.model.kinds.status import PushedStatus

API, APPLY, DEPLOY = "api", "apply", "deploy"  # Values of `declared_by`.


class Stage(StrEnum):
    """Where a discovered server is in its life, while that decides its traffic."""

    LAUNCHING = "launching"  # Its group has yet to put it in service, so it gets no traffic.
    DRAINING = "draining"  # A hook delays its end, so it leaves as the floors allow.
    # The same, but it counts for the floors, as its successor may have no workload yet.
    REPLACING = "replacing"
    STOPPING = "stopping"  # Its end is near, so it leaves at once.

    @property
    def description(self) -> str:
        return {
            Stage.LAUNCHING: "Auto Scaling has yet to put it in service",
            Stage.DRAINING: "Auto Scaling is removing it",
            Stage.REPLACING: "Auto Scaling is replacing it",
            Stage.STOPPING: "AWS is stopping it",
        }[self]


DRAINS = Stage.DRAINING, Stage.REPLACING
ENDING = *DRAINS, Stage.STOPPING


class Declared(Keyed):
    resource: Annotated[AnyResource, Field(discriminator="kind")]
    declared_by: str
    set: str | None = None  # The name that `apply --set` gave it. A deploy may declare it too.
    by: str | None = None  # For a status: who pushed it.
    uid: str  # Tells a resource from an earlier one of the same name.
    generation: int = 1
    updated_at: float
    # The identifier in calls to AWS: a Cloud Map id, an ELB's name or a target group's ARN.
    aws_id: str | None = None
    # For a discovered workload: how the sink or the Discovery in `declared_by` knows it.
    member: Endpoint | None = None
    unmatched: bool = omit_default(False)  # Its Discovery no longer finds it.
    stage: Stage | None = None
    # The workload is no longer wanted, but no command named it. Nothing selects it, and it is
    # deleted once its sinks have let it go.
    withdrawn: bool = omit_default(False)
    placed_at: float | None = None  # When the workload got its address, if updated since.
    replaces: str | None = None  # The key of the sink that had this AWS resource before.
    # For a RecordSet: the ids of the records that it replaces, which stay until it has a value.
    supersedes: tuple[str, ...] = omit_default(())
    status_since: float | None = None  # For a push that repeats a status: when that began.
    # For a registration with `expiresAfter`: the time by which it must be repeated.
    expires_at: float | None = None
    repeated_at: float | None = None  # When such a registration was last made.
    # Only `store.specs` uses these. Until the apply ends, `before` is in force instead.
    apply: str | None = None
    before: "Declared | None" = None
    removed: bool = omit_default(False)

    @property
    def as_indexed(self) -> "Declared":
        """Without what a repeated registration changes, which is nothing to the index."""
        return self.revised(expires_at=None, repeated_at=None)

    @property
    def at_address_since(self) -> float:
        return self.placed_at or self.updated_at

    def updated(self, resource: AnyResource, now: float) -> "Declared":
        """Returns the next generation of this record, which has `resource`."""
        old, new = (getattr(each.spec, "address", None) for each in (self.resource, resource))
        placed_at = self.at_address_since if new and new == old else None
        stamp = {"generation": self.generation + 1, "updated_at": now, "placed_at": placed_at}
        return self.revised(resource=resource, **stamp)

    def withdraw(self, now: float) -> "Declared":
        return self.revised(withdrawn=True, updated_at=now, placed_at=self.at_address_since)

    def unmatch(self, now: float) -> "Declared":
        return self.revised(unmatched=True, updated_at=now, placed_at=self.at_address_since)

    def enter(self, stage: Stage | None, now: float) -> "Declared":
        if (stage := self.next_stage(stage)) is self.stage:
            return self
        return self.revised(stage=stage, updated_at=now, placed_at=self.at_address_since)

    def next_stage(self, listed: Stage | None) -> Stage | None:
        """A drain keeps the kind that it began with, however the group's size changes."""
        return self.stage if listed in DRAINS and self.stage in DRAINS else listed

    @property
    def key(self) -> str:
        resource = self.resource
        if isinstance(resource, PushedStatus):
            return f"{resource.owner}/{resource.name}"  # Statuses are read by owner.
        return str(resource.ref)

    @property
    def version(self) -> str:
        return f"{self.uid}/{self.generation}"


class Reaped(Keyed):
    """Marks a workload that was reaped, until it is revived or declared again."""

    workload: str
    version: str
    at: float
    why: str

    @property
    def key(self) -> str:
        return self.workload


class Kept(Keyed):
    """Marks a workload or a node that a selector has lost, and that must not be dropped yet.

    The indexer writes the mark, and the sweep removes it. `index.kept` gives the rules.
    """

    owner: str
    uid: str
    at: float
    sinks: tuple[str, ...] = ()  # The sinks that no longer select it, and may still need it.
    checks: tuple[str, ...] = ()  # The HealthChecks that no longer select it, and still probe it.
    retagged: bool = False  # It left those sinks because a tag changed, and no manifest did.
    expired: bool = False  # Its registration expired, and nothing confirmed that it had ended.

    @property
    def key(self) -> str:
        return self.owner
