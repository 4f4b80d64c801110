"""Works out at synth what the prober must reach, and which addresses it would refuse."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from ipaddress import ip_address
from itertools import product

from pulsemap.inventory.validation import Violation, destination
from pulsemap.model.base import Invalid
from pulsemap.model.definitions.http import origin
from pulsemap.model.fields import ip_version, is_token
from pulsemap.model.fleet import Fleet, of_kind
from pulsemap.model.kinds.sink import AwsResource
from pulsemap.model.kinds.updater import LoadBalancer
from pulsemap.model.resource import Resource
from pulsemap.model.target import parse_url
from pulsemap.probes.addresses import AddressPolicy


class Reach:
    def __init__(
        self, resources: Sequence[Resource], policy: AddressPolicy, in_vpc: bool, ipv6: bool
    ) -> None:
        self._resources, self._policy, self._in_vpc, self._ipv6 = resources, policy, in_vpc, ipv6
        self._fleet = Fleet(resources)
        checks = [check for each in self._fleet.checks for check in each.spec.health_checks]
        definitions = [check.definition for check in checks if check.definition]
        plants = [plant.spec for plant in self._fleet.plants]
        refs = [ref for each in definitions for ref in each.secrets]
        refs += [plant.secret_ref for plant in plants if plant.secret_ref]
        self.secrets = sorted({ref.name for ref in refs})
        self.eks_clusters = sorted({plant.eks.cluster_name for plant in plants if plant.eks})
        self.asks_ssm = any(check.os_service for check in checks)
        self._hosts: set[str] = set()
        self._ports: set[int] = set()
        for discovery in self._fleet.discoveries:
            self._ports.update(discovery.spec.ports.values())
        refused = [*self._refused_addresses(), *self._refused_updaters(), *self._refused_servers()]
        self.violations = [*refused, *self._missing_vpcs()]

    def _refused_addresses(self) -> Iterator[Violation]:
        for checks in self._fleet.checks:
            pairs = product(enumerate(checks.spec.health_checks), self._fleet.checked_by(checks))
            for (index, check), owner in pairs:
                with suppress(Invalid):  # The loader reports it.
                    dialled = destination(check, owner)
                    if dialled and (problem := self._record(*dialled)):
                        cause = f"the prober would refuse {owner.name}: {problem.cause}"
                        at = ("spec", "healthChecks", index)
                        yield Violation(checks.ref, at, cause, problem.hint)

    def _refused_updaters(self) -> Iterator[Violation]:
        for balancer in of_kind(LoadBalancer, self._resources):
            url = balancer.spec.http_updater.url
            if not is_token(url) and (problem := self._record(*origin(parse_url(url)))):
                cause = f"it would not be called: {problem.cause}"
                yield Violation(balancer.ref, ("spec", "httpUpdater", "url"), cause, problem.hint)

    def _refused_servers(self) -> Iterator[Violation]:
        for discovery in self._fleet.discoveries:
            server = discovery.spec.dns and discovery.spec.dns.nameserver
            if server and (problem := self._record(*server)):
                cause = f"it would not be asked: {problem.cause}"
                yield Violation(discovery.ref, ("spec", "dns", "server"), cause, problem.hint)

    def _record(self, host: str, port: int) -> Invalid | None:
        """Records a destination, and returns why the prober would refuse it, if it would."""
        self._hosts.add(host)
        self._ports.add(port)
        literal = "127.0.0.1" if host == "localhost" else host
        if ip_version(literal) and (problem := self._policy.refusal(literal)):
            return Invalid(problem, "Use an address that it may reach, or set allowedCidrs.")
        if ip_version(host) == 6 and not self._ipv6 and not ip_address(host).is_loopback:
            hint = "Deploy into dual-stack subnets with -c ipv6=true, or ipv6=True in your own app."
            return Invalid(f"{host} is an IPv6 address, and the stack has no IPv6", hint)
        return None

    def _missing_vpcs(self) -> Iterator[Violation]:
        for resource in self._resources:
            if not self._in_vpc and isinstance(resource, AwsResource) and resource.needs_vpc:
                cause = "it needs a VPC, and the stack has none"
                hint = "Give it spec.vpcId, or deploy with -c vpcId=... -c subnetIds=..."
                yield Violation(resource.ref, ("spec",), cause, hint)

    def _addresses(self, public: bool) -> list[str]:
        literal = (host for host in sorted(self._hosts) if ip_version(host) == 4)
        return [host for host in literal if ip_address(host).is_global == public]

    @property
    def warning(self) -> str | None:
        found = [f"what {each.ref.title} finds" for each in self._fleet.discoveries]
        private = [*self._addresses(public=False), *found]
        if self._in_vpc or not private:
            return None
        return (
            f"The prober is outside any VPC and cannot reach {_some(private)}. "
            "Deploy it into their VPC: -c vpcId=... -c subnetIds=..."
        )

    @property
    def statement(self) -> str:
        if not self._in_vpc:
            return (
                "The prober runs outside any VPC. It reaches the internet, and no private address."
            )
        needs = [
            "DynamoDB: give its subnets' route tables a DynamoDB gateway endpoint (free), or a NAT."
        ]
        ports = _some([str(port) for port in sorted(self._ports)])
        where = f"port {ports}" if ports else "the ports that are checked"
        needs.append(f"The targets: admit the output PulsemapSecurityGroup on {where}.")
        services = {"Secrets Manager": self.secrets, "SSM": self.asks_ssm, "EKS": self.eks_clusters}
        for service, needed in services.items():
            if needed:
                needs.append(f"{service}: an interface endpoint or a NAT. Both cost by the hour.")
        if public := self._addresses(public=True):
            needs.append(f"The internet, for {_some(public)}: route its subnets through a NAT.")
        if self._ipv6:
            needs.append(
                "IPv6 targets: give each of its subnets an IPv6 range. For those outside the VPC, "
                "route ::/0 to an egress-only internet gateway (free)."
            )
        if names := sorted(host for host in self._hosts if not ip_version(host)):
            needs.append(f"The internet, if {_some(names)} is outside the VPC: that needs a NAT.")
        if self._fleet.plants:
            needs.append(
                "Each Plant's API server: admit the prober, and add a NAT if it is public."
            )
        elif not public and not names and not self._ipv6:
            needs.append("It does not need the internet.")
        heading = "The prober must be able to reach these. pulsemap adds no routes or rules:"
        return "\n  - ".join([heading, *needs])


def _some(items: Sequence[str]) -> str:
    return ", ".join(items[:5]) + (f" and {len(items) - 5} more" if items[5:] else "")
