"""What happened to a workload, a node or a sink."""

from enum import StrEnum

from pulsemap.model.base import Keyed, digest
from pulsemap.model.health import Health

KEPT = 30 * 24 * 3600  # Seconds for which an event is stored.


class EventType(StrEnum):
    """Causes come before their effects here, and events of the same instant sort in this order."""

    ACTION = "action"
    TRANSITION = "transition"
    HOLD = "hold"
    CALL = "call"


class Event(Keyed):
    subject: str
    at: float
    type: EventType
    source: str  # The check, the sink, or the operator's command.
    what: str  # Such as `critical`, `held`, `take out` or `deleted`.
    detail: str = ""
    status: Health | None = None
    previous: Health | None = None
    reason: str | None = None
    by: str | None = None
    request_id: str | None = None
    error: str | None = None
    # A repeated or flapping event stands for several, and its other fields describe the last.
    count: int = 1
    last_at: float | None = None
    flapping: bool = False

    @property
    def id(self) -> str:
        """A deterministic id, so that an event that is recorded twice is stored only once."""
        return f"{moment(self.at)}/{digest(self.subject, self.type, self.source)}"

    @property
    def key(self) -> str:
        return f"{self.subject}/{self.id}"

    @property
    def latest(self) -> float:
        return self.last_at or self.at

    @property
    def order(self) -> tuple[float, int, str]:
        return self.latest, list(EventType).index(self.type), self.source


def moment(seconds: float) -> str:
    """Returns a time as text that sorts in chronological order."""
    return f"{round(seconds * 1000):014d}"
