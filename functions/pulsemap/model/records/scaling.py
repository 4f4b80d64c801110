"""What pulsemap has done to an Auto Scaling group, and what it is waiting for."""

from enum import StrEnum

from pydantic import Field

from pulsemap.model.base import Keyed, Record, omit_default
from pulsemap.model.duration import timestamp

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

    group: str
    discovery: str
    hooks: tuple[Hook, ...] = ()  # Those that may be on the group. Each is stored before it is put.
    is_closed: bool = omit_default(False)  # The stack is being destroyed.
    waits: dict[str, Wait] = Field(default_factory=dict)
    replacement: Replacement | None = None
    refusals: dict[str, str] = Field(default_factory=dict)  # Why each is not replaced, though due.
    shared_fault_at: float = 0  # When too many instances were last seen to fail.

    @property
    def key(self) -> str:
        return self.group

    def remark_on(self, instance: str) -> str:
        wait, last = self.waits.get(instance), self.replacement
        if wait and wait.why:
            return f"a hook has kept it in {wait.state} since {timestamp(wait.since)}: {wait.why}"
        if wait and wait.is_answered:
            return f"it may go on from {wait.state}, unless someone else's hook keeps it"
        if last and last.instance == instance and last.is_accepted:
            return f"it is being replaced: {last.why}"
        return f"not replaced: {why}" if (why := self.refusals.get(instance)) else ""
