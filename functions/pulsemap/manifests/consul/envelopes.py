"""Finds the services and checks in each form of file that Consul reads, and in health listings."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pulsemap.manifests.consul.agents import Agent, agent_of
from pulsemap.manifests.document import Document, Remarks, respelt_twice
from pulsemap.manifests.located import Map, copied, line_of, listed
from pulsemap.manifests.problems import Problem
from pulsemap.manifests.templates import unfilled
from pulsemap.model.base import fold

TYPES = ("http", "tcp", "udp", "grpc", "osService", "ttl")
PING = "externalNodeHealth"  # The check in which consul-esm records the result of its ping.
NO_COUNTERPART = {
    "dockerContainerId": "a Docker check",
    "args": "a script check",
    "scriptArgs": "a script check",
    "script": "a script check",
    "aliasService": "an alias check",
    "aliasNode": "an alias check",
    "h2ping": "an h2ping check",
}


@dataclass(eq=False)
class Check:
    agent: Agent
    fields: Map
    of_proxy: bool = False

    @property
    def title(self) -> str:
        return self.fields.text("checkId") or self.fields.text("id") or self.fields.text("name")

    @property
    def first_status(self) -> str:
        """The status that the check is declared to start with, unless that is critical."""
        status = self.fields.text("status").lower()
        return "" if self.agent.listed or status == "critical" else status


@dataclass(eq=False)
class Service:
    agent: Agent
    fields: Map
    name: str
    id: str
    checks: list[Check] = field(default_factory=list)


class Definitions:
    def __init__(self) -> None:
        self.remarks = Remarks()
        self.agents: list[Agent] = []
        self.services: list[Service] = []
        # The checks outside any service. Each belongs to a node, unless it names a service.
        self.checks: list[Check] = []

    def add(self, data: Any, file: str, line: int) -> None:
        if isinstance(data, list):
            for index, item in enumerate(data):
                self.add(item, file, line_of(data, (index,), line))
        elif not isinstance(data, Map):
            hint = "Give a service, a check, an agent's configuration or a health listing."
            self.remarks.problems.append(Problem(file, line, "this is not Consul's", hint))
        elif data.spelling("apiVersion") or data.child("id").spelling("type"):
            hint = "It needs no import: give it to -f as it is."
            self.remarks.problems.append(Problem(file, line, "this is no v1 definition", hint))
        elif data.spelling("node") and data.spelling("serviceTags"):
            cause = "this listing has services without their checks, or checks without services"
            hint = "Give that of /v1/health/service/NAME."
            self.remarks.problems.append(Problem(file, line, cause, hint))
        else:
            self._envelope(copied(data, nulls=False), file, line)

    def _envelope(self, data: Map, file: str, line: int) -> None:
        agent, found = agent_of(data, file), len(self.services) + len(self.checks)
        self.agents.append(agent)
        has_services = isinstance(data.find("service", "services"), dict | list)
        bare = not agent.registered and not has_services  # It may be a lone check or service.
        if bare and data.spelling(*TYPES, *NO_COUNTERPART):
            agent.settings = Map(line)
            self.checks.append(Check(agent, self._validated(agent, data)))
        elif bare and data.spelling("name", "id", "port", "address"):
            agent.settings = Map(line)
            self._service(agent, data)
        else:
            for block in self._blocks(agent, data, "service"):
                self._service(agent, block)
            self._node(agent, data)
        if found == len(self.services) + len(self.checks):
            self.remarks.notices.append(Problem(file, line, "there is no service or check here"))

    def _node(self, agent: Agent, data: Map) -> None:
        blocks = self._blocks(agent, data, "check")
        checks = [Check(agent, self._validated(agent, each)) for each in blocks]
        if agent.is_pinged and all(each.title != PING for each in checks):
            checks.append(Check(agent, Map(agent.settings.line_of("nodeMeta", "meta"), id=PING)))
        self.checks += checks
        if agent.registered:
            own = copied(agent.settings)
            for key in ("service", "services", "check", "checks"):
                own.take(key)
            self._validated(agent, own)

    def _blocks(self, agent: Agent, parent: Map, noun: str) -> Iterator[Map]:
        """Yields the blocks under `noun` and under its plural. Consul accepts either or both."""
        names, problems = (noun, f"{noun}s"), self.remarks.problems
        for key in parent:
            if fold(key) not in names:
                is_block = isinstance(parent[key], dict | list)
                if is_block and (near := get_close_matches(fold(key), names, 1, 0.8)):
                    cause, hint = f"{key} is an unknown key", f"Did you mean {near[0]!r}?"
                    problems.append(Problem(agent.file, parent.lines[key], cause, hint))
                continue
            for block in listed(parent[key]):
                if not isinstance(block, Map):
                    cause, hint = f"this is not a {noun}", "Give a mapping, or a list of them."
                    problems.append(Problem(agent.file, parent.lines[key], cause, hint))
                elif len(block) == 1 and isinstance(inner := next(iter(block.values())), Map):
                    # HCL's `service "web" {...}` nests the block under its label.
                    yield inner if fold(*block) not in ("check", "definition") else block
                elif block:
                    yield block

    def _service(self, agent: Agent, fields: Map) -> None:
        self._validated(agent, fields)
        name = fields.text("name") or fields.text("service") or fields.text("id")
        if not name:
            name = Path(agent.file).name.partition(".")[0]
            cause = f"the service has no name, so it gets the file's: {name}"
            self.remarks.notices.append(Problem(agent.file, fields.line, cause))
        service = Service(agent, fields, name, fields.text("id") or name)
        sidecar = fields.child("connect").child("sidecarService")
        for parent in (fields, sidecar):
            checks = self._blocks(agent, parent, "check")
            service.checks += (Check(agent, each, of_proxy=parent is sidecar) for each in checks)
        self.services.append(service)

    def _validated(self, agent: Agent, fields: Map) -> Map:
        # An agent's own settings never come here, as they may hold templates that Consul fills in.
        document = Document(agent.file, fields.line, fields, self.remarks)
        for error in (*unfilled(fields, any_variable=True), *respelt_twice(fields)):
            document.reject(error)
        return fields
