"""The stored state of a Discovery: what it has found, and how its last listing went."""

from pydantic import Field

from pulsemap.model.base import Keyed, omit_default
from pulsemap.model.records.sink_state import Condition


class DiscoveryState(Keyed):
    discovery: str
    version: str = ""  # Of the spec whose listing last succeeded and was stored in full.
    observed_generation: int = 0
    tried_at: float = 0  # When the last listing began.
    listed_at: float | None = None  # When the last one that succeeded began.
    # The members that it may have a workload for, so that a listing reads no other workloads.
    # None if they are not known.
    members: tuple[str, ...] | None = None
    workloads: int = 0
    desired_capacity: int = omit_default(0)  # Of its Auto Scaling group.
    # For each workload that the source no longer lists, when a listing first missed it.
    missing: dict[str, float] = Field(default_factory=dict)
    # For each instance that has had a Spot warning, until when that counts.
    warned: dict[str, float] = Field(default_factory=dict)
    notices: tuple[str, ...] = ()
    conditions: tuple[Condition, ...] = ()

    @property
    def key(self) -> str:
        return self.discovery

    @property
    def trouble(self) -> Condition | None:
        return next((each for each in self.conditions if not each.holds), None)
