"""LoadBalancer: any balancer that takes its list of targets over HTTP, as PaperLB sends it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from pulsemap.model.base import Invalid, Model
from pulsemap.model.endpoint import Endpoint
from pulsemap.model.fields import Address, Name, Port, Upper, is_token
from pulsemap.model.kinds.sink import Mode, PortChoice, Sink, SinkSpec, port_of
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.target import parse_url


class HttpUpdater(Model):
    url: str

    @model_validator(mode="after")
    def _is_a_url(self) -> Self:
        try:
            if not is_token(self.url):
                parse_url("" if "${" in self.url else self.url)
        except Invalid:
            hint = "Write it like http://10.0.0.5:3000/api/v1/lb, with no user name or password."
            raise Invalid("this is not an HTTP URL", hint, at=("url",)) from None
        return self


class StaticTarget(Model):
    host: Address
    port: Port


class LoadBalancerSpec(SinkSpec):
    ADOPTED_BY = None

    config_name: Name | None = None
    http_updater: HttpUpdater
    host: Address | None = None
    port: Port
    protocol: Annotated[Literal["TCP", "UDP"], Upper] = "TCP"
    targets: tuple[StaticTarget, ...] = ()
    target_port: PortChoice | None = None

    @property
    def member_port(self) -> int | str | None:
        return self.target_port

    @model_validator(mode="after")
    def _has_no_role(self) -> Self:
        self.refuse_location("an updater is called over HTTP, and not through AWS", "role_arn")
        return self

    @model_validator(mode="after")
    def _is_not_gated(self) -> Self:
        if self.mode is Mode.GATE:
            cause = "an updater takes the whole list, so there are no members of others to gate"
            raise Invalid(cause, "Use manage or observe.", at=("mode",))
        return self


class LoadBalancer(Sink):
    IN_VPC = True

    kind: Literal["LoadBalancer"] = "LoadBalancer"
    spec: LoadBalancerSpec

    @property
    def aws_name(self) -> str:
        """The updater's `backendName`."""
        return f"{self.metadata.namespace}_{self.name}"

    @property
    def given_id(self) -> str:
        return f"{self.aws_name} {self.spec.http_updater.url}"

    @property
    def member_labels(self) -> list[dict[str, str]]:
        return [self.own_labels]

    def require_fit(self, workload: Workload) -> None:
        upstream_server(workload, self.port_for(workload.metadata))

    def shown(self, at_provider: Mapping[str, Any]) -> dict[str, Any]:
        unsent = {"phase": "PENDING", "targetCount": 0}
        return {key: at_provider.get(key, default) for key, default in unsent.items()}


def upstream_server(workload: Workload, port: int | str | None) -> Endpoint:
    return Endpoint(id=workload.spec.address, port=port_of(workload, port))
