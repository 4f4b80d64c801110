"""The records from which uptime is worked out. Unlike the history, they are never merged."""

from pulsemap.model.base import Keyed, digest
from pulsemap.model.health import Health
from pulsemap.model.records.history import moment

REACH = 400 * 24 * 3600  # Seconds for which a span is kept after it has ended.
STOPS = "Stack//stops"


class Span(Keyed):
    """A time in which one source said one thing about a workload, a node or a sink."""

    subject: str
    source: str  # A check's key, or whatever else has a say in the subject's health.
    status: Health
    start: float
    end: float
    # Whether the source has nothing more to say. If not, a gap after the span is a lost record.
    is_last: bool = True

    @property
    def key(self) -> str:
        """Storing a span twice does no harm, and those that end after a time are one range."""
        return f"{self.subject}/{moment(self.end)}/{digest(self.source, moment(self.start))[:8]}"


class Stop(Span):
    """A time in which its source did not run: a check, or a function that syncs sinks."""

    subject: str = STOPS
    status: Health = Health.PENDING

    @property
    def key(self) -> str:
        """It is stored again as it grows longer."""
        return f"{self.subject}/{moment(self.start)}/{digest(self.source)[:8]}"


class Epoch(Keyed):
    """When the stack began to keep spans. Nothing is known about the time before."""

    at: float

    @property
    def key(self) -> str:
        return "uptime"


class Pulse(Keyed):
    """When a function last synced a sink. A steady sink's own state is never written."""

    function: str
    at: float

    @property
    def key(self) -> str:
        return self.function
