"""The base classes of AWS resources and of sinks. A sink is anything that routes traffic."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, WrapValidator, model_validator
from pydantic import ValidatorFunctionWrapHandler as Validate
from pydantic.alias_generators import to_camel

from pulsemap.model.base import Invalid, Model, omit_default
from pulsemap.model.fields import Listed, Name, Port, PortName, is_token
from pulsemap.model.kinds.checks import target_of
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.location import Location, Place, Region
from pulsemap.model.resource import Metadata, Ref, Resource
from pulsemap.model.selector import Selector

Properties = dict[str, Any]


def _port_choice(value: object, validate: Validate) -> object:
    try:
        return validate(value)
    except ValidationError:
        hint = "Give the name of one of the workloads' ports, or a number from 1 to 65535."
        raise Invalid(f"{value!r} is not a port", hint) from None


def _tag_map(tags: object) -> object:
    """Converts a list of {key, value}, as Crossplane writes tags, to a mapping."""
    if not isinstance(tags, list) or not all(isinstance(tag, dict) for tag in tags):
        return tags
    pairs = [{str(name).lower(): text for name, text in tag.items()} for tag in tags]
    if not all("key" in pair and pair.keys() <= {"key", "value"} for pair in pairs):
        raise Invalid("a tag in a list has a key and a value", "Write it like {key: a, value: b}.")
    return {str(pair["key"]): pair.get("value") or "" for pair in pairs}


PortChoice = Annotated[Port | PortName, WrapValidator(_port_choice)]
Tags = Annotated[dict[str, str], BeforeValidator(_tag_map)]


class AwsSpec(Model):
    """An AWS resource that the stack creates, or that exists and is adopted."""

    # The fields that make sense only for a resource that the stack creates.
    CREATION: ClassVar[tuple[str, ...]] = ()
    ADOPTED_BY: ClassVar[str | None]  # The field that adopts, or None if the kind cannot adopt.

    region: Region | None = None
    deletion_policy: Literal["Delete", "Orphan"] = "Delete"

    @property
    def adopted(self) -> bool:
        return bool(self.ADOPTED_BY and getattr(self, self.ADOPTED_BY))

    @model_validator(mode="after")
    def _adopted_has_no_creation_fields(self) -> Self:
        for field in self.CREATION:
            if self.adopted and getattr(self, field):
                cause = "an adopted resource is never changed, so this would be ignored"
                raise Invalid(cause, "Remove it.", at=(to_camel(field),))
        return self


class AwsResource(Resource):
    MOST_TAGS: ClassVar[int] = 50
    TAG_CHARACTERS: ClassVar[str] = "(?s).*"

    spec: AwsSpec

    @property
    def aws_name(self) -> str:
        return getattr(self.spec, "name", None) or self.name

    @property
    @abstractmethod
    def given_id(self) -> str | None:
        """The id, name or ARN that the manifest gives. None if the stack creates the resource."""

    @property
    def needs_vpc(self) -> bool:
        """Whether the resource is to be created in the stack's VPC."""
        return False

    @property
    def tag_list(self) -> list[Properties]:
        tags = getattr(self.spec, "tags", {})
        return [{"Key": key, "Value": value} for key, value in sorted(tags.items())]

    def scope(self, others: Mapping[Ref, Resource]) -> str:
        """Returns the scope in which the AWS name must be unique, or "" for the account."""
        return ""

    def qualified(self, aws_id: str, home: Place) -> str:
        """Returns the id to store, which no resource in another account or region has too."""
        return aws_id

    def identity(self, others: Mapping[Ref, Resource], home: Place) -> tuple[str, ...]:
        """Returns a value that two manifests share if they name the same AWS resource."""
        return self.kind, self.given_id or f"{self.scope(others)}/{self.aws_name.lower()}"

    def properties(self, vpc_id: str | None, ids: Mapping[Ref, str]) -> Properties:
        """Returns the properties that create the resource, through the API or CloudFormation."""
        raise NotImplementedError(f"a {self.kind} is never created")

    def refusals(self) -> Iterator[Invalid]:
        """Yields what AWS would refuse to create. Each error's path begins in the spec.

        These rules are not validators, because a stored spec that breaks them must still load.
        """
        tags: dict[str, str] = getattr(self.spec, "tags", {})
        if len(tags) > self.MOST_TAGS:
            hint = f"The most is {self.MOST_TAGS}."
            yield Invalid(f"there are {len(tags)} tags", hint, ("tags",))
        for key, value in tags.items():
            if is_token(key + value):
                continue
            if not 0 < len(key) <= 128 or key.lower().startswith("aws:") or len(value) > 256:
                hint = "Give a key of 1 to 128 characters without aws:, and a value of up to 256."
                yield Invalid(f"AWS does not take the tag {key!r}", hint, ("tags", key))
            elif not re.fullmatch(self.TAG_CHARACTERS, key + value):
                hint = "Use letters, digits, spaces and _.:/=+-@ alone."
                yield Invalid(f"a load balancer does not take the tag {key!r}", hint, ("tags", key))


class Mode(StrEnum):
    OBSERVE = "observe"
    GATE = "gate"
    MANAGE = "manage"


class Guard(Model):
    min_healthy_percent: int = Field(default=50, ge=0, le=100)


class SinkSpec(AwsSpec, Location):
    # The fields that say how a sink is steered. The others say which AWS resource it is.
    SETTINGS: ClassVar[set[str]] = {
        "workloads",
        "requires",
        "exclusive",
        "mode",
        "guard",
        "port",
        "discover",
        "allow_ecs",
        "targets",
        "target_port",
        "ttl",
        "role_arn",
        "external_id",
    }

    workloads: Selector | None = None
    requires: Annotated[tuple[Name, ...], Listed] = omit_default(())
    exclusive: bool | None = None  # By default, whether a required check has `role: primary`.
    mode: Mode | None = None
    guard: Guard = Field(default_factory=Guard)

    @property
    def member_port(self) -> int | str | None:
        """The name or number of the workloads' port that gets the traffic."""
        return getattr(self, "port", None)

    @property
    def discovers(self) -> bool:
        return getattr(self, "discover", False)

    @property
    def gates_ecs(self) -> bool:
        return getattr(self, "allow_ecs", False)

    @model_validator(mode="after")
    def _discovers_only_if_adopted(self) -> Self:
        if self.discovers and not self.adopted:
            hint = "Adopt a sink that exists, or select workloads."
            raise Invalid("a new sink has no members to discover", hint, at=("discover",))
        return self

    @property
    def effective_mode(self) -> Mode:
        return self.mode or (Mode.OBSERVE if self.adopted else Mode.MANAGE)

    @property
    def observes(self) -> bool:
        return self.effective_mode is Mode.OBSERVE

    @property
    def registers(self) -> bool:
        """Whether pulsemap adds and removes members. In `observe` mode: unless it is adopted."""
        return not self.adopted if self.observes else self.effective_mode is Mode.MANAGE

    @property
    def retained(self) -> bool:
        """Whether the AWS resource is kept when its manifest is deleted."""
        return self.adopted or self.deletion_policy == "Orphan"


class Sink(AwsResource):
    # Whether the sink is reached over the user's network, and so is synced by `updater`.
    IN_VPC: ClassVar[bool] = False
    MOST_MEMBERS: ClassVar[int | None] = None  # If AWS allows fewer than pulsemap does.

    spec: SinkSpec

    @abstractmethod
    def require_fit(self, workload: Workload) -> None:
        """Raises Invalid if the manifests alone show that the workload cannot be a member."""

    def shown(self, at_provider: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the fields that this kind adds to a sink's status."""
        return {}

    @property
    def member_labels(self) -> list[dict[str, str]]:
        """The sets of labels that make a workload a member, whatever the selector says."""
        return [self.own_labels] if self.spec.discovers else []

    @property
    def own_labels(self) -> dict[str, str]:
        """The labels of the workloads that this sink discovers or lists as static targets."""
        return {"pulsemap/sink": self.name, "pulsemap/sink-kind": self.kind}

    def owns(self, workload: Metadata) -> bool:
        same_namespace = workload.namespace == self.metadata.namespace
        return same_namespace and self.own_labels.items() <= workload.labels.items()

    def port_for(self, workload: Metadata) -> int | str | None:
        """Returns the port to choose, or None for the sink's own workloads, which have only one."""
        return None if self.owns(workload) else self.spec.member_port


def present(**properties: Any) -> Properties:
    """Returns the properties that have a value."""
    return {key: value for key, value in properties.items() if value not in (None, [], {})}


def port_of(workload: Workload, choice: int | str | None) -> int:
    return choice if isinstance(choice, int) else target_of(workload).port(choice)
