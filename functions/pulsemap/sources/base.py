"""The interface of a source: list what runs, and tell what has ended."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from pulsemap.aws import AWS_ERRORS, Aws
from pulsemap.model.base import printable
from pulsemap.model.endpoint import Endpoint
from pulsemap.model.kinds.discovery import MOST_FOUND, Discovery
from pulsemap.model.kinds.workload import Workload, WorkloadSpec
from pulsemap.model.records.declared import Stage
from pulsemap.model.records.scaling import GroupState
from pulsemap.model.resource import Metadata
from pulsemap.probes.addresses import AddressPolicy
from pulsemap.sinks.base import SinkError


class Found(NamedTuple):
    """A server that should have a workload."""

    member: Endpoint  # How its source or its sink knows it.
    spec: WorkloadSpec
    labels: Mapping[str, str] = {}
    stage: Stage | None = None
    is_warm: bool = False  # It is entering a warm pool, as do instances that have never served.

    def workload(self, namespace: str, name: str) -> Workload:
        metadata = Metadata(name=name, namespace=namespace, labels=dict(self.labels))
        return Workload(metadata=metadata, spec=self.spec)


class Ending(NamedTuple):
    """What AWS says of a server that is stopping, gone or out of service."""

    why: str
    is_final: bool = False  # It is being terminated, so even a gated sink must take it out.


class SourceError(Exception):
    """A listing failed. The message is a whole explanation."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(printable(message))
        self.reason = reason

    @classmethod
    def of(cls, raised: Exception, how_to_grant: str = "") -> "SourceError":
        if isinstance(raised, SourceError):
            return raised
        error = SinkError.of(raised)
        if error.code.endswith("NotFoundException"):
            return cls("NotFound", f"{error}. Check the name, the region and the role.")
        if error.denied:
            return cls("Denied", f"{error}. {error.advice or how_to_grant}".rstrip())
        return cls("ListingFailed", f"{error}.")


SOURCE_ERRORS = (SourceError, *AWS_ERRORS)


@dataclass
class Source(ABC):
    """Makes one listing for a Discovery."""

    discovery: Discovery
    aws: Aws
    policy: AddressPolicy
    vpc_id: str = ""  # The stack's own VPC, if it has one and the source is in its account.
    # Returns what the stack has stored about an Auto Scaling group that some Discovery acts on.
    group_state: Callable[[str], GroupState | None] = lambda name: None
    now: float = 0
    notices: list[str] = field(default_factory=list)  # About what the listing left out.
    refusals: list[str] = field(default_factory=list)  # About the addresses that it left out.
    # The members that it knows of and could not describe, each with its stage.
    unseen: dict[str, Stage | None] = field(default_factory=dict)
    failure: Exception | None = None  # Why it has found nothing, though it may know of endings.

    @abstractmethod
    def _find(self) -> Iterator[Found]:
        """Yields what runs, with its tags as its labels. It raises if it cannot see all of it."""

    def ended(self, members: Collection[Endpoint]) -> dict[str, Ending]:
        """Returns, by their keys, why AWS says that some of these members are stopping or gone.

        A member that AWS does not know of is not among them, because listings lag.
        """
        return {}

    @property
    def how_to_grant(self) -> str:
        """What to do if the listing is denied."""
        if role := self.discovery.spec.role_arn:
            return f"Give the role {role} the policy in docs/accounts.md."
        if ecs := self.discovery.spec.ecs:
            return f"Deploy with {ecs.cluster} among the ecsClusters."
        return "The stack has this right, so look for a service control policy that denies it."

    def list(self) -> list[Found]:
        """Returns all that should have a workload, or raises one of SOURCE_ERRORS."""
        found = {each.member.key: each for each in islice(self._find(), MOST_FOUND + 1)}
        if len(found) > MOST_FOUND:
            message = f"It finds more than {MOST_FOUND:,} servers. Divide them among several."
            raise SourceError("TooMany", message)
        return [self._labelled(each) for each in found.values() if self._may_be_dialled(each)]

    def _may_be_dialled(self, found: Found) -> bool:
        if refusal := self.policy.refusal(found.spec.address):
            self.refusals.append(f"{found.member.key} is left out: {refusal}.")
        return not refusal

    def _labelled(self, found: Found) -> Found:
        labels = {}
        for key in self.discovery.spec.labels_from_tags:
            if not found.labels.get(key, "").isprintable():
                cause = f"The tag {printable(key)} of {found.member.key} is not a valid label"
                self.notices.append(f"{cause}, as it holds a control character. It is left out.")
            elif key in found.labels:
                labels[key] = found.labels[key]
        return found._replace(labels=labels | self.discovery.own_labels)


def pages(client: Any, operation: str, key: str, **request: Any) -> Iterable[Any]:
    """Yields the entries under `key` of every page of an operation's answer."""
    replies = client.get_paginator(operation).paginate(**request)
    return (each for reply in replies for each in reply[key])
