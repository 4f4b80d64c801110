"""The App kind: shorthand for a service's Discovery, checks and sinks. Only the loader knows it."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import model_validator
from pydantic.alias_generators import to_camel

from pulsemap.model.base import Invalid, Model, Path, digest
from pulsemap.model.fields import is_token
from pulsemap.model.kinds.checks import HealthCheck
from pulsemap.model.kinds.classic import ElbSpec
from pulsemap.model.kinds.cloudmap import ServiceSpec
from pulsemap.model.kinds.discovery import DiscoverySpec
from pulsemap.model.kinds.record_set import RecordSetSpec
from pulsemap.model.kinds.registry import KINDS
from pulsemap.model.kinds.sink import SinkSpec
from pulsemap.model.kinds.target_group import TargetGroupSpec
from pulsemap.model.kinds.updater import LoadBalancerSpec
from pulsemap.model.resource import Resource
from pulsemap.model.selector import Selector

LABEL = "app"


class AppSink(Model):
    # For each key: its kind, and the fields that tell one of that kind from another.
    KINDS: ClassVar = {
        "service": ("Service", ("id", "name", "namespace_ref", "namespace_id")),
        "elb": ("ELB", ("name",)),
        "target_group": ("TargetGroup", ("arn", "name", "port")),
        "record_set": ("RecordSet", ("hosted_zone_id", "name", "type")),
        "load_balancer": ("LoadBalancer", ("http_updater", "port", "protocol")),
    }

    service: ServiceSpec | None = None
    elb: ElbSpec | None = None
    target_group: TargetGroupSpec | None = None
    record_set: RecordSetSpec | None = None
    load_balancer: LoadBalancerSpec | None = None

    @property
    def key(self) -> str:
        return next(key for key, spec in self if spec)

    @property
    def spec(self) -> SinkSpec:
        spec: SinkSpec = getattr(self, self.key)
        return spec

    @property
    def suffix(self) -> str:
        """Tells the sink from others of its kind, wherever it is in the list."""
        fields = self.spec.model_dump(mode="json", include={*self.KINDS[self.key][1]})
        # A token's text differs from one synth to the next.
        return digest({k: v for k, v in fields.items() if v and not is_token(str(v))})[:6]

    @model_validator(mode="after")
    def _is_one_sink(self) -> Self:
        if len(given := [to_camel(key) for key, spec in self if spec]) != 1:
            hint = f"Give exactly one of: {', '.join(map(to_camel, self.KINDS))}."
            raise Invalid(f"it has {' and '.join(given) or 'no sink'}", hint)
        return self


class AppSpec(Model):
    discovery: DiscoverySpec | None = None
    workloads: Selector | None = None
    health_checks: tuple[HealthCheck, ...] = ()
    sinks: tuple[AppSink, ...] = ()

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if (self.discovery is None) == (self.workloads is None):
            raise Invalid("an App needs its servers", "Give either discovery or workloads.")
        if not (self.discovery or self.health_checks or self.sinks):
            raise Invalid("this App would declare nothing", "Give healthChecks or sinks.")
        return self


class Part(NamedTuple):
    """One of the resources that an App stands for. It has yet to be validated as a whole."""

    kind: str
    name: str
    spec: Any
    at: Path  # Where its spec is in the App.


class App(Resource):
    kind: Literal["App"] = "App"
    spec: AppSpec

    def parts(self) -> Iterator[Part]:
        spec, ours = self.spec, {LABEL: self.name}
        selector = spec.workloads or Selector(labels=ours)
        if found := spec.discovery:
            labelled = dict(found) | {"labels": found.labels | ours}
            yield Part("Discovery", self.name, labelled, ("spec", "discovery"))
        if spec.health_checks:
            checks = {"workloads": selector, "healthChecks": spec.health_checks}
            yield Part("HealthChecks", self.name, checks, ("spec",))
        taken = set()
        for index, sink in enumerate(spec.sinks):
            kind = sink.KINDS[sink.key][0]
            names = self.name, f"{self.name}-{sink.suffix}", f"{self.name}-{sink.suffix}-{index}"
            taken.add((kind, name := next(each for each in names if (kind, each) not in taken)))
            members = sink.spec.revised(workloads=_narrowed(selector, sink.spec.workloads))
            yield Part(kind, name, members, ("spec", "sinks", index, to_camel(sink.key)))

    @model_validator(mode="after")
    def _selects_its_own_servers(self) -> Self:
        found = self.spec.discovery
        if found and found.labels.get(LABEL, self.name) != self.name:
            cause = f"the label {LABEL} joins an App's parts, and is its name"
            raise Invalid(cause, "Remove it.", at=("spec", "discovery", "labels", LABEL))
        selector = self.spec.workloads or Selector(labels={LABEL: self.name})
        for index, sink in enumerate(self.spec.sinks):
            if (own := sink.spec.workloads) and _clash(selector, own):
                cause = (
                    "a sink's selector narrows the App's, and this one would replace a part of it"
                )
                at = ("spec", "sinks", index, to_camel(sink.key), "workloads")
                raise Invalid(cause, "Give only further labels, or a further filter.", at)
        return self


def _clash(outer: Selector, inner: Selector) -> bool:
    both_name = (outer.names or outer.prefixes) and (inner.names or inner.prefixes)
    return bool(both_name) or outer.labels | inner.labels != inner.labels | outer.labels


def _narrowed(outer: Selector, inner: Selector | None) -> Selector:
    if inner is None:
        return outer
    return Selector(
        names=outer.names or inner.names,
        prefixes=outer.prefixes or inner.prefixes,
        labels=outer.labels | inner.labels,
        filter=" and ".join(filter(None, [outer.filter, inner.filter])) or None,
    )


# Every kind that a manifest may have.
MANIFEST_KINDS: dict[str, type[Resource]] = {"App": App, **KINDS}
