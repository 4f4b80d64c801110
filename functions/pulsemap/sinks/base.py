"""The interface of a sink: read what is there, and apply changes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError
from pydantic import JsonValue

from pulsemap.accounts import Located, NotAnswering
from pulsemap.aws import AWS_ERRORS, Aws, error_code
from pulsemap.model import grants
from pulsemap.model.base import printable
from pulsemap.model.endpoint import Endpoint, Listing
from pulsemap.model.kinds.sink import Properties, Sink
from pulsemap.model.kinds.workload import Workload, WorkloadSpec
from pulsemap.model.records.sink_state import Change, LastApplied, SinkState
from pulsemap.sinks.clients import Clients

_GONE = {"ServiceNotFound", "LoadBalancerNotFound", "TargetGroupNotFound"}
_GONE |= {"NoSuchHostedZone", "NoSuchRecordSet"}
_THROTTLED = {"Throttling", "ThrottlingException", "RequestLimitExceeded"}
_THROTTLED |= {"PriorRequestNotComplete", "Contended", "NotAnswering"}  # These too pass in seconds.
_UNREGISTRABLE = {"InvalidTarget", "InvalidInstance"}
_FULL = {"TooManyTargets", "ResourceLimitExceeded"}
_LAST_MEMBER = {"LastValue", "EmptyList"}
_DENIED = {"AccessDenied", "AccessDeniedException", "UnauthorizedOperation", "NotGranted"}
_TURN = (
    5  # Seconds for which a throttled sync goes on, in a stack that has other accounts to serve.
)
_NO_TRUST = (
    "The role must be among the stack's assumeRoles, its trust policy must admit the stack's "
    "roles, and externalId must be the one that it asks for."
)


@dataclass
class SinkError(Exception):
    code: str
    message: str
    # Whether the call is known to have done nothing. One that timed out may have arrived.
    certain: bool = True
    advice: str = ""  # What to do about it, if the code does not tell.

    @classmethod
    def of(cls, error: Exception) -> "SinkError":
        if isinstance(error, SinkError):
            return error
        if not isinstance(error, ClientError):
            advice = "It is tried again within a minute." if isinstance(error, NotAnswering) else ""
            return cls(error_code(error), printable(str(error)), certain=False, advice=advice)
        metadata = error.response.get("ResponseMetadata", {})
        # If botocore retried, an earlier try may have arrived.
        certain = metadata.get("HTTPStatusCode", 400) < 500 and not metadata.get("RetryAttempts")
        message = error.response.get("Error", {}).get("Message") or error.operation_name
        is_untrusted = error.operation_name == "AssumeRole" and error_code(error) in _DENIED
        advice = _NO_TRUST if is_untrusted else ""
        return cls(error_code(error), printable(message)[:400], certain, advice)

    @property
    def gone(self) -> bool:
        return self.code in _GONE

    @property
    def denied(self) -> bool:
        return self.code in _DENIED

    @property
    def throttled(self) -> bool:
        return self.code in _THROTTLED

    @property
    def unregistrable(self) -> bool:
        """Whether the target itself was refused, such as an instance that is not running."""
        return self.code in _UNREGISTRABLE

    @property
    def keeps_last_member(self) -> bool:
        """Whether a removal was refused only because the sink is never emptied."""
        return self.code in _LAST_MEMBER

    @property
    def stops_all(self) -> bool:
        """Whether further calls to this sink would probably fail in the same way."""
        return not self.certain or self.code in _GONE | _THROTTLED | _DENIED

    @property
    def hint(self) -> str:
        if self.advice:
            return self.advice
        if self.code in _FULL:
            return "The sink is full. Raise the account's quota, or select fewer workloads."
        if self.gone:
            return "Check the manifest's id or name, its region and its role."
        if self.throttled:
            return "The account is at its limit of calls. It is tried again within a minute."
        return "It is tried again every minute."

    def __str__(self) -> str:
        return f"{self.code}: {self.message.rstrip('.')}"


SINK_ERRORS = (SinkError, *AWS_ERRORS)


@dataclass(frozen=True)
class Outcome:
    change: Change
    error: SinkError | None = None
    request_id: str | None = None
    operation: str | None = None  # The id to follow up with, if the call is asynchronous.


@dataclass(frozen=True)
class Call:
    """Changes that travel in one request."""

    changes: Sequence[Change]
    send: Callable[[], Any]
    # The smaller calls to make instead, if the sink rejects a target of this call.
    fallback: Callable[[SinkError], Sequence["Call"]] = lambda error: ()


class Adapter(ABC):
    """Reads and changes one sink during one sync. Call `read` first; it raises botocore errors."""

    # For how many seconds clients may go on using a member that is listed as out.
    cached_for = 0
    is_full = False  # Set once the sink has refused a member for want of room.
    swaps = False  # Whether one call can both add and remove members.
    sends_whole_list = False  # Whether each call also repeats the changes that are in doubt.

    def __init__(self, clients: Clients, state: SinkState, sink: Sink | None) -> None:
        """`sink` is None once the manifest is gone."""
        self.location = sink.spec.location if sink else state.location
        self._clients, self._aws, self._id = clients, clients.aws_at(self.location), state.aws_id
        self._sink = sink
        self._last_applied = {each.endpoint.key: each for each in state.last_applied}
        self.at_provider: dict[str, JsonValue] = {}

    @property
    def is_pending(self) -> bool:
        """Whether the sink has yet to be sent its members or its settings."""
        return False

    @staticmethod
    @abstractmethod
    def steady_calls(members: int) -> tuple[int, int]:
        """Returns the API calls and table writes of a sync that changes nothing, for `cost`."""

    @staticmethod
    def create(aws: Aws, properties: Properties) -> str:
        """Creates the sink and returns its id. This is for `dev`, which has no CloudFormation."""
        raise NotImplementedError

    @staticmethod
    def delete(aws: Aws, aws_id: str) -> None:
        raise NotImplementedError

    @abstractmethod
    def read(self) -> Listing: ...

    @abstractmethod
    def endpoint(self, workload: Workload, port: int | str | None) -> Endpoint: ...

    @abstractmethod
    def _calls(self, changes: Sequence[Change]) -> list[Call]: ...

    def require_right(self, is_applied: bool) -> None:
        """Raises a SinkError if a change would be denied, which `read` does not show."""
        tags = None
        with suppress(*AWS_ERRORS):  # IAM has the last word, so a sync can do without the tags.
            tags = self._tags()
        settings = self._clients.settings
        needs_tag = settings.needs_standing_grant(is_applied, self.location.role_arn)
        if tags is not None and (why := grants.tag_refusal(tags, settings.stack, needs_tag)):
            raise SinkError("NotGranted", printable(why))

    def _tags(self) -> Mapping[str, str] | None:
        """Returns the sink's tags, or None if they are not known."""
        return None

    def _how_to_grant(self) -> str:
        return grants.tagging(self._id, self._clients.settings.stack, self.location)

    def explained(self, raised: Exception) -> SinkError:
        """Returns the error. If a right is missing, its hint says what to add."""
        error = SinkError.of(raised)
        if error.denied and not error.advice:
            error.advice = self._how_to_grant()
        return error

    def identify(self, endpoints: Sequence[Endpoint]) -> dict[str, WorkloadSpec]:
        """Returns a workload spec for each of these members that has an address, by its key."""
        return {}

    def leaving(self, instances: Set[str]) -> set[str]:
        """Returns the EC2 instances that must not be added, as their owner is removing them."""
        return set()

    def tasks_at(self, endpoints: Sequence[Endpoint]) -> dict[str, str]:
        """Returns, by their keys, the network interfaces of the ECS tasks at these endpoints."""
        return {}

    def follow_up(self, applied: LastApplied) -> SinkError | bool:
        """Returns True if the operation succeeded, False if it is under way, or else its error."""
        return True

    def refresh(self) -> None:
        """Sends what may be out of date even though no member has changed."""
        return

    def remove(self) -> None:
        """Deletes the sink, if it is of a kind that CloudFormation does not delete."""
        return

    def apply(self, changes: Sequence[Change], go_on: Callable[[], bool]) -> Iterator[Outcome]:
        """Makes calls while `go_on()` holds. Yields an outcome for each change that was tried.

        botocore waits when AWS throttles, which sets the pace. A call that it gives up ends the
        sync only if the call before it failed too. Where other accounts may be waiting for this
        invocation, the sync ends soon after its first wait, and the next one goes on.
        """
        calls, has_headway, clock = self._calls(changes), False, self._clients.clock
        patience, deadline = _TURN if isinstance(self._aws, Located) else math.inf, math.inf
        while calls and clock() < deadline and go_on():
            call, error = calls.pop(0), None
            try:
                reply = call.send()
            except SINK_ERRORS as raised:
                error = self.explained(raised)
                if smaller := call.fallback(error):
                    calls[:0] = smaller
                    continue
                reply = raised.response if isinstance(raised, ClientError) else {}
            metadata, operation = reply.get("ResponseMetadata", {}), reply.get("OperationId")
            yield from (
                Outcome(e, error, metadata.get("RequestId"), operation) for e in call.changes
            )
            if error and error.stops_all and not (error.throttled and has_headway):
                return
            has_headway = error is None
            if metadata.get("RetryAttempts") or (error and error.throttled):
                deadline = min(deadline, clock() + patience)
