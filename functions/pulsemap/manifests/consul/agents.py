"""The host that a file describes: an agent with its settings, or a node in the catalog."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pulsemap.manifests.consul.values import is_own_host
from pulsemap.manifests.located import Map, is_true
from pulsemap.model.fields import is_host


@dataclass(eq=False)
class Agent:
    """The host of one file, or of one item in a health listing."""

    file: str
    settings: Map  # The mapping that holds the host's settings, beside its services and checks.
    name: str = ""
    address: str = ""
    registered: bool = False  # Whether it is a catalog node, whose address outranks `--address`.
    listed: bool = False  # Whether it is from a listing, whose statuses are observed, not declared.
    lends_tls: bool = False  # Whether its checks use the agent's own TLS files.

    @property
    def folder(self) -> Path:
        return Path(self.file).parent

    @property
    def is_pinged(self) -> bool:
        """Whether consul-esm is asked to ping this host."""
        return is_true(self.settings.child("nodeMeta", "meta").find("external-probe"))


def agent_of(data: Map, file: str) -> Agent:
    if data.spelling("node"):
        node = data.child("node") or data
        name, address = node.text("node"), node.text("address")
        return Agent(file, node, name, address, registered=True, listed=node is not data)
    given = (data.text(key) for key in ("advertiseAddr", "bindAddr"))
    name = data.text("nodeName")
    return Agent(
        file,
        data,
        name="" if "{" in name else name,
        address=next((each for each in given if is_host(each) and not is_own_host(each)), ""),
        listed=bool(data.spelling("aggregatedStatus")),
        lends_tls=is_true(data.find("enableAgentTlsForChecks")),
    )


def domains_of(agents: Iterable[Agent]) -> set[str]:
    """Returns the domains that the agents configure for Consul's DNS."""
    given = (each.settings.text(key) for each in agents for key in ("domain", "altDomain"))
    return {each.lower().strip(".") for each in given} - {""}


def share_settings(agents: Iterable[Agent]) -> None:
    """Applies each file's settings to the others in its folder, as Consul's -config-dir does."""
    folders = defaultdict(list)
    for agent in agents:
        if not agent.registered:
            folders[agent.folder].append(agent)
    for together in folders.values():
        for setting in ("name", "address", "lends_tls"):
            given = {value for each in together if (value := getattr(each, setting))}
            if len(given) == 1:
                for agent in together:
                    setattr(agent, setting, *given)
