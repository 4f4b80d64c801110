"""A classic load balancer, which takes EC2 instances only."""

from collections.abc import Iterator, Sequence
from typing import Any

from pulsemap.aws import Aws
from pulsemap.ec2 import find_instances
from pulsemap.model.endpoint import Endpoint, Listed, Listing, Observed
from pulsemap.model.kinds.balancer import ec2_instance
from pulsemap.model.kinds.sink import Properties, Sink
from pulsemap.model.kinds.workload import Workload, WorkloadSpec
from pulsemap.model.location import unqualified
from pulsemap.model.records.sink_state import Change, SinkState
from pulsemap.sinks.balancer import Balancer
from pulsemap.sinks.clients import Clients


class Classic(Balancer):
    def __init__(self, clients: Clients, state: SinkState, sink: Sink | None) -> None:
        super().__init__(clients, state, sink)
        self._id = unqualified(state.aws_id)

    @staticmethod
    def create(aws: Aws, properties: Properties) -> str:
        name, health_check = properties["LoadBalancerName"], properties.pop("HealthCheck", None)
        aws.elb.create_load_balancer(**properties)
        if health_check:
            aws.elb.configure_health_check(LoadBalancerName=name, HealthCheck=health_check)
        return str(name)

    @staticmethod
    def delete(aws: Aws, aws_id: str) -> None:
        aws.elb.delete_load_balancer(LoadBalancerName=aws_id)

    def read(self) -> Listing:
        # Members come from this call alone, as an instance may finish draining between two calls.
        states = self._aws.elb.describe_instance_health(LoadBalancerName=self._id)["InstanceStates"]
        balancer = self._settings
        backends: list[Any] = [
            {"instancePort": each["InstancePort"], "policyNames": [*each.get("PolicyNames", [])]}
            for each in balancer.get("BackendServerDescriptions", [])
        ]
        self.at_provider = {
            "name": self._id,
            "dnsName": balancer.get("DNSName"),
            "vpcId": balancer.get("VPCId"),
            "canonicalHostedZoneName": balancer.get("CanonicalHostedZoneName"),
            "canonicalHostedZoneNameId": balancer.get("CanonicalHostedZoneNameID"),
            "backendServerDescriptions": backends,
        }
        listed = {}
        for instance in states:
            key = instance["InstanceId"]
            observed = _observed(instance.get("State"), instance.get("Description", ""))
            listed[key] = Listed(Endpoint(id=key), observed or self._last_verdict(key))
        return self._listing(listed)

    def _tags(self) -> dict[str, str]:
        (found,) = self._aws.elb.describe_tags(LoadBalancerNames=[self._id])["TagDescriptions"]
        return {tag["Key"]: tag.get("Value", "") for tag in found.get("Tags", ())}

    def _describe(self, ids: list[str]) -> Iterator[tuple[str, Any]]:
        request: Any = {"LoadBalancerNames": ids} if ids else {}
        for page in self._aws.elb.get_paginator("describe_load_balancers").paginate(**request):
            for balancer in page["LoadBalancerDescriptions"]:
                yield balancer["LoadBalancerName"], balancer

    def endpoint(self, workload: Workload, port: int | str | None) -> Endpoint:
        return ec2_instance(workload)

    def identify(self, endpoints: Sequence[Endpoint]) -> dict[str, WorkloadSpec]:
        listeners = self._settings.get("ListenerDescriptions", [])
        ports = sorted({each["Listener"]["InstancePort"] for each in listeners})
        named = {"main": ports[0]} if len(ports) == 1 else {f"p{port}": port for port in ports}
        return {
            key: WorkloadSpec(address=each.address, ports=named, instance_id=key, zone=each.zone)
            for key, each in find_instances(self._aws, {each.id for each in endpoints}).items()
        }

    def _send(self, changes: Sequence[Change]) -> Any:
        client = self._aws.elb
        send = (
            client.register_instances_with_load_balancer
            if changes[0].action.adds
            else client.deregister_instances_from_load_balancer
        )
        instances: list[Any] = [{"InstanceId": change.endpoint.id} for change in changes]
        return send(LoadBalancerName=self._id, Instances=instances)


def _observed(state: str | None, description: str) -> Observed | None:
    """Returns the state, or None if unknown. Only the description shows draining or joining."""
    if "deregistration" in description:
        return Observed.DRAINING
    if state == "InService":
        return Observed.SERVING
    if state == "Unknown" or "transient error" in description:
        return None
    joining = "registration is still" in description or "has not passed" in description
    return Observed.JOINING if joining else Observed.UNHEALTHY
