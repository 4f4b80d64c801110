"""The CloudMapNamespace kind, and the rules for names that it shares with Service."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pulsemap.model.base import Invalid
from pulsemap.model.fields import NamespaceId, VpcId, is_token
from pulsemap.model.kinds.sink import AwsResource, AwsSpec, Properties, Tags, present
from pulsemap.model.resource import Ref, Resource

_LABEL = r"(?:\w[\w-]{0,61}\w|[A-Za-z0-9])"
_DNS_NAME = re.compile(rf"{_LABEL}(?:\.{_LABEL})*", re.ASCII)

Description = Annotated[str, Field(max_length=1024)]


class CloudMapNamespaceSpec(AwsSpec):
    ADOPTED_BY = "id"
    CREATION = ("vpc_id", "description", "tags")

    type: Literal["HTTP", "PrivateDNS", "PublicDNS"] | None = None
    name: str | None = None
    vpc_id: VpcId | None = None
    description: Description | None = None
    tags: Tags = Field(default_factory=dict)
    id: NamespaceId | None = None

    @model_validator(mode="after")
    def _can_be_created(self) -> Self:
        if not self.adopted and self.type is None:
            hint = "Give type: HTTP, PrivateDNS or PublicDNS, or the id of one that exists."
            raise Invalid("the namespace has no type", hint)
        if self.vpc_id and self.type != "PrivateDNS":
            raise Invalid("only a PrivateDNS namespace has a VPC", "Remove it.", at=("vpcId",))
        return self


class CloudMapNamespace(AwsResource):
    kind: Literal["CloudMapNamespace"] = "CloudMapNamespace"
    spec: CloudMapNamespaceSpec

    @property
    def given_id(self) -> str | None:
        return self.spec.id

    @property
    def needs_vpc(self) -> bool:
        return self.spec.type == "PrivateDNS" and not (self.spec.adopted or self.spec.vpc_id)

    def scope(self, others: Mapping[Ref, Resource]) -> str:
        return f"{self.spec.type} {self.spec.vpc_id}"

    def properties(self, vpc_id: str | None, ids: Mapping[Ref, str]) -> Properties:
        spec = self.spec
        return present(
            Name=self.aws_name,
            Description=spec.description,
            Vpc=(spec.vpc_id or vpc_id) if spec.type == "PrivateDNS" else None,
            Tags=self.tag_list,
        )

    def refusals(self) -> Iterator[Invalid]:
        yield from super().refusals()
        name, type_ = self.aws_name, None if is_token(self.aws_name) else self.spec.type
        if type_ == "HTTP" and not re.fullmatch("[!-~]{1,1024}", name):
            hint = "Use up to 1,024 ASCII characters, with no spaces."
            yield Invalid(f"Cloud Map does not take the name {name!r}", hint, ("name",))
        if type_ == "PublicDNS" and not re.fullmatch(r"[^_]+\.[^_]+", name):
            hint = "Set spec.name to a domain, such as shop.example.com."
            yield Invalid(f"{name!r} is not a public DNS name", hint, ("name",))

    @model_validator(mode="after")
    def _has_a_valid_name(self) -> Self:
        if not self.spec.adopted and self.spec.type != "HTTP":
            require_dns_name(self.aws_name, 253, explicit=self.spec.name is not None)
        return self


def require_dns_name(name: str, longest: int, explicit: bool) -> None:
    if not is_token(name) and not (len(name) <= longest and _DNS_NAME.fullmatch(name)):
        hint = f"Set spec.name to a DNS name of up to {longest} characters."
        at = ("spec" if explicit else "metadata", "name")
        raise Invalid(f"Cloud Map does not take the name {name!r}", hint, at=at)
