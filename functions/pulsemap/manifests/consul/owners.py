"""Builds the workloads and nodes that Consul's definitions describe, with their checks."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pulsemap.manifests.consul import leftovers
from pulsemap.manifests.consul.agents import Agent, domains_of, share_settings
from pulsemap.manifests.consul.checks import SENSITIVE, Conversion, LeftOut
from pulsemap.manifests.consul.envelopes import Check, Definitions, Service
from pulsemap.manifests.consul.report import Report
from pulsemap.manifests.consul.values import DNS_HINT, is_own_host, only_in_consul, tidy_name
from pulsemap.manifests.located import listed
from pulsemap.manifests.problems import Problem
from pulsemap.model.fields import is_host

SERVICE_LABEL = "service"
_MAINTENANCE = ("_node_maintenance", "_service_maintenance")
_GIVE_AN_ADDRESS = "Pass --address."
# Replaces the checks of a service that lost them all, which would otherwise always pass.
_PLACEHOLDER = {"ttl": "1m"}


def _is_sensitive(name: str, value: str) -> bool:
    return bool(re.search(f"(?i){SENSITIVE}", name) or re.search("://[^/]*:[^/]*@", value))


def _must_not_be_lost(check: Check) -> bool:
    """False for a proxy's check, for maintenance, and for the Serf check that Consul adds."""
    return not check.of_proxy and not check.title.startswith((*_MAINTENANCE, "serfHealth"))


def _places(agent: Agent) -> list[object]:
    """Returns the scopes in which a check looks for the service that it names, nearest first."""
    return [place for place in (agent, agent.name, agent.folder, None) if place != ""]


@dataclass(eq=False)
class Owner:
    name: str
    address: str
    service: str = ""  # Empty for a node.
    namespace: str = ""
    port: str = ""
    host: str = ""  # The address of its agent.
    labels: dict[str, str] = field(default_factory=dict)
    checks: list[tuple[Check | None, dict[str, Any]]] = field(default_factory=list)
    maintenance: str | None = None


class Owners:
    def __init__(self, found: Definitions, addresses: Sequence[str], report: Report) -> None:
        self._addresses, self._report = addresses, report
        self._problems = found.remarks.problems
        share_settings(found.agents)
        report.notices += leftovers.remarks_on(found.agents, addresses)
        self._domains = domains_of(found.agents)
        self.nodes: dict[str, Owner] = {}  # By address.
        self.workloads: list[Owner] = []
        self._instances: dict[tuple[str, ...], Owner] = {}
        self._node_names: set[str] = set()
        self._checked_in_consul: set[object] = set()  # The hosts that had a node-level check.

        near = defaultdict(list)
        for service in found.services:
            for place in _places(service.agent):
                near[service.id, place].append(service)
        for check in found.checks:
            if wanted := check.fields.text("serviceId"):
                groups = (near[wanted, place] for place in _places(check.agent))
                self._attach(check, wanted, next(filter(None, groups), []))
            else:
                self._check_node(check)
        for service in found.services:
            self._register(service)
        self._name_workloads()

    def _hosts(self, agent: Agent) -> Sequence[str]:
        if agent.registered and agent.address:
            return [agent.address]
        return self._addresses or [agent.address]

    def _attach(self, check: Check, wanted: str, nearest: list[Service]) -> None:
        for service in nearest:
            service.checks.append(check)
        if not nearest:
            self._report.record(check, wanted, "its service is not among the files", left_out=True)

    def _check_node(self, check: Check) -> None:
        hosts = self._hosts(check.agent)
        for address in hosts:
            named = "" if hosts[1:] else check.agent.name
            node = self.nodes.get(address)
            node = node or Owner(tidy_name(named or address, self._node_names), address)
            if _must_not_be_lost(check):
                self._checked_in_consul.add(address or named or check.agent.folder)
            title = f"node {node.name}" if address else "the node"
            if self._convert(check, node, title) and not is_host(address):
                cause = f"the node has no address. {_GIVE_AN_ADDRESS}"
                self._report.record(check, title, cause, left_out=True)
            elif address not in self.nodes and (node.checks or node.maintenance is not None):
                self.nodes[address] = node
                self._node_names.add(node.name)
                if remark := self._out_of_reach(address, check.agent):
                    line, (cause, hint) = check.agent.settings.line_of("address"), remark
                    notice = Problem(check.agent.file, line, f"{title}: {cause}", hint)
                    self._report.notices.append(notice)

    def _register(self, service: Service) -> None:
        fields, own = service.fields, service.fields.text("address")
        for part in ("address", "port"):
            if isinstance(fields.find(part), dict | list):
                self._refuse(service, part, f"its {part} is in brackets", "Give one value.")
        port = re.sub(r"^0+$|\.0+$", "", fields.text("port"))
        if port and not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536):
            self._refuse(service, "port", f"{port!r} is not a port", "Give 1 to 65535.")
            return
        hosts = self._hosts(service.agent)
        for host in hosts if is_own_host(own) else hosts[:1]:
            address = (host or own) if is_own_host(own) else own
            if address and not is_host(address):
                cause = f"{address!r} is not an IP address or a host name"
                self._refuse(service, "address", cause, "Give the host alone.")
            namespace = tidy_name(fields.text("namespace") or "default")
            key = namespace, service.name, service.id, address, port
            if key in self._instances:
                self._notice(service, "it is defined twice, and becomes one workload")
            else:
                name, labels = tidy_name(service.name), dict(self._labels(service))
                on = address if hosts[1:] else host
                self._instances[key] = Owner(service.id, address, name, namespace, port, on, labels)
                self.workloads.append(self._instances[key])
            self._check_workload(service, self._instances[key])
            self._remark_on(service, address)

    def _labels(self, service: Service) -> Iterator[tuple[str, str]]:
        yield SERVICE_LABEL, tidy_name(service.name)
        for key, value in service.fields.child("meta").items():
            if _is_sensitive(key, str(value)):
                self._notice(service, f"the meta {key} may be a credential, and is left out")
            else:
                yield f"meta.{key}" if key == SERVICE_LABEL else key, str(value)
        for tag in map(str, listed(service.fields.find("tags"))):
            key, _, value = tag.partition("=")
            if _is_sensitive(key if value else "", tag):
                self._notice(service, "a tag may hold a credential, and is left out", "tags")
                continue
            if re.fullmatch(r"\$\w+", tag):
                cause = f"the tag {tag} looks like an unfilled template, and is kept as it is"
                self._notice(service, cause, "tags")
            yield f"tag.{tag}", "true"

    def _check_workload(self, service: Service, workload: Owner) -> None:
        for check in service.checks:
            self._convert(check, workload, service.id)
        if workload.checks:
            return
        node, agent = self.nodes.get(workload.host), service.agent
        by_node = node is not None and node.checks
        had_one = (workload.host or agent.name or agent.folder) in self._checked_in_consul
        if any(map(_must_not_be_lost, service.checks)) or (had_one and not by_node):
            workload.checks.append((None, _PLACEHOLDER))
            cause = "it lost all its checks, so the ttl check `unconverted` keeps it from passing"
            self._notice(service, cause, hint="Push to that check, or replace it.")
        elif by_node:
            self._notice(service, "it has no check of its own, so as in Consul its node's decide")
        else:
            self._notice(service, "it has no check of its own, so as in Consul it is passing")

    def _convert(self, check: Check, owner: Owner, title: str) -> bool:
        if check.title.startswith(_MAINTENANCE):
            owner.maintenance = check.fields.text("notes")[:1024]
            self._report.record(check, title, "it becomes a status of maintenance")
            return True
        conversion = Conversion(check, owner.address, owner.port, of_node=not owner.service)
        try:
            converted = conversion.run()
        except LeftOut as why:
            self._report.record(check, title, str(why), left_out=True)
            return False
        known = [(each and each.title, settings) for each, settings in owner.checks]
        if (check.title, converted) not in known:
            owner.checks.append((check, converted))
        self._report.record(check, title, *conversion.changes)
        if cause := only_in_consul(conversion.host, self._domains):
            self._report.notice(check, title, cause, DNS_HINT)
        if check.first_status and check.agent.registered:
            cause = f"it starts as pending, whereas its Status is {check.first_status}"
            self._report.notice(check, title, cause)
        return True

    def _remark_on(self, service: Service, address: str) -> None:
        if keys := leftovers.of_service(service.fields, address):
            cause = f"pulsemap has no counterpart for {', '.join(keys)}"
            self._notice(service, cause, keys[0].partition(".")[0])
        for key, given in (("name", service.name), ("namespace", service.fields.text("namespace"))):
            if given and tidy_name(given) != given:
                self._notice(service, f"its {key} becomes {tidy_name(given)}", key)
        if (own := service.fields.text("address")) not in ("", address):
            self._notice(service, f"its address {own} becomes its host's, {address}", "address")
        if not address:
            cause = f"service {service.id}: it has no address, so it gets no Workload"
            omission = Problem(service.agent.file, service.fields.line, cause, _GIVE_AN_ADDRESS)
            self._report.omissions.append(omission)
        elif remark := self._out_of_reach(address, service.agent):
            self._notice(service, remark[0], "address", remark[1])

    def _out_of_reach(self, address: str, agent: Agent) -> tuple[str, str] | None:
        """Returns a cause and a hint if the prober cannot use this address."""
        if is_own_host(address) and address not in self._addresses:
            hint = "Give its node another Address." if agent.registered else _GIVE_AN_ADDRESS
            return f"a deployed prober cannot reach {address}", hint
        cause = only_in_consul(address, self._domains)
        return (cause, DNS_HINT) if cause else None

    def _name_workloads(self) -> None:
        """Gives the workloads unique names. A service's id is unique only on its own agent."""
        sharing: dict[tuple[str, str], set[str]] = defaultdict(set)
        for workload in self.workloads:
            sharing[workload.namespace, workload.name].add(workload.address)
        taken: dict[str, set[str]] = defaultdict(set)
        for workload in self.workloads:
            shared = len(sharing[workload.namespace, workload.name]) > 1 and workload.address
            name = f"{workload.name}-{workload.address}" if shared else workload.name
            workload.name = tidy_name(name, taken[workload.namespace])
            taken[workload.namespace].add(workload.name)

    def _notice(self, service: Service, cause: str, key: str = "", hint: str = "") -> None:
        line, text = service.fields.line_of(key), f"service {service.id}: {cause}"
        self._report.notices.append(Problem(service.agent.file, line, text, hint))

    def _refuse(self, service: Service, key: str, cause: str, hint: str) -> None:
        line, text = service.fields.line_of(key), f"service {service.id}: {cause}"
        self._problems.append(Problem(service.agent.file, line, text, hint))
