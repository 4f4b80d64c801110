"""Plants: Kubernetes clusters that someone else runs. Each is also a Node of its name."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from pulsemap.model.base import Invalid, Model
from pulsemap.model.definitions.base import Definition
from pulsemap.model.duration import Duration
from pulsemap.model.fields import matching
from pulsemap.model.kinds.checks import HealthCheck
from pulsemap.model.resource import Resource
from pulsemap.model.secret import SecretRef
from pulsemap.model.target import Target

_LONGEST_PROBE = 25.0  # Listing thousands of nodes takes a while.


class Eks(Model):
    cluster_name: Annotated[
        str,
        matching(r"[A-Za-z0-9][\w-]{0,99}", "an EKS cluster's name", "Give it without the ARN."),
    ]


class Link(Model):
    """A link for people to follow. It is never probed."""

    name: str
    url: str
    purpose: str = ""


class Cluster(Definition):
    """How to reach a cluster."""

    TYPE = "kubernetes"
    SHARES_ROUNDS = False

    secret_ref: SecretRef | None = None
    eks: Eks | None = None

    def destination(self, target: Target) -> None:
        """Returns None, because only the prober reads the kubeconfig, which has the address."""

    @model_validator(mode="after")
    def _has_one_way_in(self) -> Self:
        if (self.secret_ref is None) == (self.eks is None):
            raise Invalid(
                "exactly one way to the cluster is needed",
                "Give either secretRef: {name: ...} for a kubeconfig, or eks: {clusterName: ...}.",
            )
        return self


class PlantSpec(Cluster):
    endpoints: tuple[Link, ...] = ()
    interval: Duration = 30.0

    @model_validator(mode="after")
    def _is_not_too_frequent(self) -> Self:
        if self.interval < 1:
            raise Invalid("this is too short", "The least is 1s.", at=("interval",))
        return self


class PlantCheck(HealthCheck):
    """The check that is derived from a Plant. A manifest cannot declare such a check."""

    cluster: Cluster
    generation: int


class Plant(Resource):
    kind: Literal["Plant"] = "Plant"
    spec: PlantSpec

    @property
    def check_key(self) -> str:
        return f"{self.metadata.namespace}/plant+{self.name}/cluster"  # Users' names have no +.

    def check(self, generation: int) -> PlantCheck:
        spec = self.spec
        return PlantCheck(
            name="cluster",
            cluster=Cluster(secret_ref=spec.secret_ref, eks=spec.eks),
            generation=generation,
            interval=spec.interval,
            timeout=min(spec.interval, _LONGEST_PROBE),
        )
