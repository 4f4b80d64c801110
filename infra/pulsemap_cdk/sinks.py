"""Namespaces and sinks as CloudFormation resources."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from aws_cdk import CfnOutput, CfnResource, RemovalPolicy
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from pulsemap.model.base import digest
from pulsemap.model.fleet import Fleet, of_kind
from pulsemap.model.kinds.namespace import CloudMapNamespace
from pulsemap.model.kinds.sink import AwsResource, Properties
from pulsemap.model.resource import Ref, Resource

_NAMESPACES = {"HTTP": "Http", "PrivateDNS": "PrivateDns", "PublicDNS": "PublicDns"}
_MOST_OUTPUTS = 150  # A stack may have 200. `pulsemap get` shows every id.


@dataclass(frozen=True)
class SinkType:
    create: Callable[["Sinks", Any], CfnResource] | None
    arn: str  # A pattern for `Env.arn`.
    actions: Sequence[str]  # What `sync` does to such a sink.
    reads: Sequence[str] = ()  # What it needs on every resource, as these calls cannot name one.
    # Grants any other rights. It takes the `SinkRights` and all the sinks of this kind.
    grant_more: Callable[[Any, Sequence[Any]], None] = lambda rights, sinks: None


class Sinks(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        resources: Sequence[Resource],
        types: Mapping[str, SinkType | None],
        vpc_id: str | None,
        deploy: lambda_.Function,
    ) -> None:
        super().__init__(scope, id)
        self._vpc_id, self.deploy, self._outputs = vpc_id, deploy, set[str]()
        self.aws_ids: dict[Ref, str] = {}
        self.hosted_zones: dict[Ref, str] = {}
        self.types = {kind: each for kind, each in types.items() if each}
        for namespace in of_kind(CloudMapNamespace, resources):
            self.aws_ids[namespace.ref] = namespace.given_id or self._namespace(namespace).ref
        sinks = Fleet(resources).sinks
        self.on_aws = [sink for sink in sinks if types[sink.kind]]
        for sink in sinks:
            self.aws_ids[sink.ref] = sink.given_id or self._create(sink).ref

    def _create(self, sink: AwsResource) -> CfnResource:
        create = self.types[sink.kind].create
        assert create
        return create(self, sink)

    def _namespace(self, namespace: CloudMapNamespace) -> CfnResource:
        type_ = f"ServiceDiscovery::{_NAMESPACES[str(namespace.spec.type)]}Namespace"
        created = self.add(namespace, type_, self.properties(namespace))
        if namespace.spec.type != "HTTP":
            self.hosted_zones[namespace.ref] = created.get_att("HostedZoneId").to_string()
        self.output(namespace, "Id", created.ref)
        self.output(namespace, "Arn", created.get_att("Arn").to_string())
        return created

    def properties(self, resource: AwsResource) -> Properties:
        return resource.properties(self._vpc_id, self.aws_ids)

    def add(self, resource: AwsResource, type_: str, given: Properties) -> CfnResource:
        created = CfnResource(self, id_of(resource), type=f"AWS::{type_}", properties=given)
        created.apply_removal_policy(removal_of(resource))
        return created

    def output(self, resource: Resource, what: str, value: str) -> None:
        words = re.findall("[A-Za-z0-9]+", resource.ref.short_name)
        key = resource.kind + "".join(word.capitalize() for word in words) + what
        if key in self._outputs:
            key += digest(str(resource.ref))[:8]
        if len(self._outputs) < _MOST_OUTPUTS:
            self._outputs.add(key)
            CfnOutput(self, key, key=key, value=value)


def id_of(resource: Resource) -> str:
    return " ".join(resource.ref)


def removal_of(resource: AwsResource) -> RemovalPolicy:
    orphan = resource.spec.deletion_policy == "Orphan"
    return RemovalPolicy.RETAIN if orphan else RemovalPolicy.DESTROY
