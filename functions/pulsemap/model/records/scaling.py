"""What pulsemap has done to an Auto Scaling group, and what it is waiting for."""

from enum import StrEnum

from pydantic import Field

from pulsemap.model.base import Keyed, Record, omit_default
from pulsemap.model.duration import timestamp
from pulsemap.model.kinds.discovery import LONGEST_HOOK
from pulsemap.model.location import HOME, Location, unqualified
from pulsemap.model.records.declared import Stage

REPLACED, SPARED = "Replaced", "NotReplaced"  # The reasons of notifications.


class Hook(StrEnum):
    LAUNCH = "launch"
    TERMINATE = "terminate"


class Wait(Record):
    """An instance that a lifecycle hook is keeping in one state."""

    state: str
    since: float  # When a listing first showed that.
    why: str = ""  # What pulsemap is waiting for.
    is_answered: bool = omit_default(False)  # If it still waits, that is for someone else's hook.
    held_until: float | None = None  # For a drain: until when a floor may hold the instance.
    had_peers: bool = omit_default(False)  # For a launch: another instance has served meanwhile.


class Replacement(Record):
    """The last instance that was replaced or abandoned. It is stored before the call is made."""

    instance: str
    at: float
    why: str
    is_accepted: bool = False
    # The instances that came after it, once they pass and the group is whole again.
    successors: tuple[str, ...] | None = None
    settled_at: float = 0


class GroupState(Keyed):
    """It goes by the group's name, so that renaming a Discovery renews no budget."""

    group: str  # With its account and region, if they are not the stack's.
    discovery: str
    location: Location = omit_default(HOME)  # The last one through which its hooks could be read.
    applied: bool = omit_default(False)  # No deploy declared it, so none has granted its rights.
    hooks: tuple[Hook, ...] = ()  # Those that may be on the group. Each is stored before it is put.
    is_closed: bool = omit_default(False)  # The stack is being destroyed.
    waits: dict[str, Wait] = Field(default_factory=dict)
    replacement: Replacement | None = None
    refusals: dict[str, str] = Field(default_factory=dict)  # Why each is not replaced, though due.
    # The instances that went on without a pass and still fail, and why each was not abandoned.
    failed_launches: dict[str, str] = Field(default_factory=dict)
    failing_since: float | None = None  # When the first of those came, if none has passed since.
    has_shared_fault: bool = omit_default(False)
    calm_since: float = 0  # When the last such fault was seen to have ended.

    @property
    def key(self) -> str:
        return self.group

    @property
    def name(self) -> str:
        return unqualified(self.group)

    def drain_of(self, instance: str, now: float) -> Stage | None:
        """Returns the stage of an instance that the terminate hook is known to hold."""
        wait = self.waits.get(instance)
        if wait is None or wait.held_until is None or now - wait.since > LONGEST_HOOK:
            return None
        return Stage.DRAINING if now < wait.held_until else Stage.STOPPING

    def remark_on(self, instance: str) -> str:
        wait, last = self.waits.get(instance), self.replacement
        if wait and wait.why:
            return f"a hook has kept it in {wait.state} since {timestamp(wait.since)}: {wait.why}"
        if wait and wait.is_answered:
            return f"it may go on from {wait.state}, unless someone else's hook keeps it"
        if last and last.instance == instance and last.is_accepted:
            return f"it is being replaced: {last.why}"
        why = self.refusals.get(instance) or self.failed_launches.get(instance)
        return f"not replaced: {why}" if why else ""
