"""The records from which uptime is worked out. Unlike the history, they are never merged."""

from pulsemap.model.base import Keyed, digest
from pulsemap.model.health import Health
from pulsemap.model.records.history import moment

REACH = 400 * 24 * 3600  # Seconds for which a span is kept after it has ended.
STOPS = "Stack//stops"


class Span(Keyed):
    """A period in which one source gave one status to a workload, a node or a sink."""

    subject: str
    source: str  # Such as a check's key, `push TYPE`, `maintenance` or `traffic`.
    status: Health
    start: float
    end: float
    # False if another span of this source follows at once, so that a gap means a lost record.
    is_last: bool = True

    @property
    def key(self) -> str:
        """The key sorts by the end, so one query finds the spans that end after a given time."""
        return f"{self.subject}/{moment(self.end)}/{digest(self.source, moment(self.start))[:8]}"


class Stop(Span):
    """A time in which its source did not run: a check, or a function that syncs sinks."""

    subject: str = STOPS
    status: Health = Health.PENDING

    @property
    def key(self) -> str:
        """The key has the start and not the end, so a stop that has grown replaces itself."""
        return f"{self.subject}/{moment(self.start)}/{digest(self.source)[:8]}"


class Epoch(Keyed):
    """When the stack began to save spans. Nothing is known about the time before."""

    at: float

    @property
    def key(self) -> str:
        return "uptime"


class Pulse(Keyed):
    """When a function last synced a sink. A sync that changes nothing leaves no other trace."""

    function: str
    at: float

    @property
    def key(self) -> str:
        return self.function
