"""An Auto Scaling group and its instances, as the group describes them and as pulsemap does."""

from collections.abc import Container, Mapping, Sequence, Set
from dataclasses import dataclass

from pulsemap.health.assessment import Assessment
from pulsemap.lifecycle.policies import Place
from pulsemap.model.records.declared import Declared, Stage
from pulsemap.model.records.scaling import Hook

IN_SERVICE, LAUNCH_WAIT = "InService", "Pending:Wait"

# The states before a hook's wait in which an instance that is leaving service still runs.
_BEFORE_A_DRAIN = "Terminating", "Warmed:Pending", "ReplacingRootVolume"


@dataclass(frozen=True)
class Instance:
    id: str
    state: str
    zone: str = ""
    is_healthy: bool = True  # In the group's eyes.
    is_protected: bool = False
    weight: int = 1

    @property
    def is_waiting(self) -> bool:
        return self.state.endswith(":Wait")

    @property
    def is_staying(self) -> bool:
        """Whether it is in service, or on its way there."""
        return self.state.startswith((IN_SERVICE, "Pending"))

    @property
    def is_leaving(self) -> bool:
        """Whether it has left service, and a hook may yet keep it running."""
        return self.state.removesuffix(":Wait") in _BEFORE_A_DRAIN

    def stage(self, hooks: Container[Hook]) -> Stage | None:
        """Returns its stage, if it is not in service and should have a workload all the same."""
        if self.state.startswith("Pending"):
            return Stage.LAUNCHING if Hook.LAUNCH in hooks else None
        return Stage.DRAINING if self.is_leaving and Hook.TERMINATE in hooks else None


@dataclass(frozen=True)
class Group:
    name: str
    instances: Mapping[str, Instance]  # With those of its warm pool.
    desired: int = 0
    grace_period: int = 0  # Seconds for which it ignores a new instance's health.
    suspended: Set[str] = frozenset()  # The names of its processes.
    undescribed: Set[str] = frozenset()  # The instances for which EC2 did not answer.
    tags: Mapping[str, str] | None = None  # None if there is no such group.

    @property
    def is_whole(self) -> bool:
        serving = (each for each in self.instances.values() if each.state == IN_SERVICE)
        return sum(each.weight for each in serving if each.is_healthy) >= self.desired


@dataclass(frozen=True)
class Server:
    """An instance that has a workload."""

    instance: Instance
    declared: Declared
    health: Assessment
    places: Sequence[Place]
    twins: Sequence["Server"] = ()  # The same instance, as other Discoveries have found it.

    @property
    def all_places(self) -> list[Place]:
        places = (place for each in (*self.twins, self) for place in each.places)
        return [*{each.sink: each for each in places}.values()]
