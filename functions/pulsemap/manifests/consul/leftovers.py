"""Finds each of Consul's settings that an import does not carry over.

A key is reported unless it is carried over, has no bearing on health or reachability, or holds
Consul's default. A key from a later Consul is therefore reported too. Values are never shown.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pulsemap.manifests.consul.agents import Agent
from pulsemap.manifests.consul.values import is_own_host, is_zero
from pulsemap.manifests.located import Map
from pulsemap.manifests.problems import Problem
from pulsemap.manifests.templates import unfilled
from pulsemap.model.base import fold
from pulsemap.model.fields import is_host

# Each pattern matches paths of folded keys, such as dnsconfig.onlypassing, that need no notice.
_BOOKKEEPING = r"id|token|\w+index|contenthash"  # What Consul uses to track any record.
# Matches the keys of a service that are carried over.
_OF_A_SERVICE = re.compile(rf"{_BOOKKEEPING}|name|service|address|port|tags|meta|checks?|namespace")
# Matches the keys of a catalog node that are carried over, or only direct the registration.
_OF_A_NODE = re.compile(
    rf"{_BOOKKEEPING}|node|address|services?|checks?|skipnodeupdate|writerequest"
    r"|(node)?meta\.(external-(node|probe)|consul-version)"
)
# Matches the keys of an agent that are carried over, and then those that do not affect health.
_OF_AN_AGENT = re.compile(
    r"services?|checks?|node(name|id)|(advertise|bind)addr|enableagenttlsforchecks"
    r"|nodemeta\.external-(node|probe)|aggregatedstatus"
    # How Consul runs, and how its agents find and trust each other.
    r"|server(name)?|bootstrap\w*|datadir|pidfile|log\w+|\w*syslog\w*|\w*ui(config|dir|contentpath)?"
    r"|telemetry|acl\w*|encrypt\w*|tls\w*|verify\w+|(ca|cert|key)(file|path)|auto\w+|license\w*"
    r"|(retry|start)(join|interval|max)\w*|rejoinafterleave|raft\w*|gossip\w+|serf\w+|protocol"
    r"|primarydatacenter|performance|limits|cache|rpc|httpconfig|unixsockets|clientaddr|addresses"
    r"|ports\.(?!dns$)\w+|enable(debug|(local)?scriptchecks)|audit|reporting"
    r"|disable(updatecheck|remoteexec|hostnodeid|anonymoussignature|keyringfile|coordinates)"
    r"|checkupdateinterval|checkoutputmaxsize|discardcheckoutput"
)
_DEFAULTS = {
    "datacenter": "dc1",
    "namespace": "default",
    "partition": "default",
    "domain": "consul",
    "kind": "typical",
    "ports.dns": "8600",
    "weights.passing": "1",
    "weights.warning": "1",
}
# The keys inside these blocks are reported one by one. Any other block is reported as a whole.
_GROUPS = ("dnsconfig", "meta", "nodemeta", "ports", "taggedaddresses", "weights")


def of_service(fields: Map, address: str) -> list[str]:
    own = {address, fields.text("address"), fields.text("port")}
    return list(_lost(fields, _OF_A_SERVICE, own))


def remarks_on(agents: Iterable[Agent], addresses: Sequence[str]) -> Iterator[Problem]:
    """Yields notices about the hosts. A notice that many nodes of a listing share comes once."""
    alike: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    first_at: dict[str, str] = {}
    for agent in agents:
        causes = dict(_lost_settings(agent, addresses))
        if agent.registered and agent.address:
            first = first_at.setdefault(agent.address, agent.name)
            if first != agent.name:
                causes[f"it has the address of {first}, so they become one node"] = "address"
        title = f"node {agent.name}" if agent.registered else "the agent"
        for cause, key in causes.items():
            alike[agent.file, cause].setdefault(title, agent.settings.line_of(key))
    for (file, cause), lines in alike.items():
        title, *others = lines
        more = f" and {len(others)} more" if others else ""
        yield Problem(file, lines[title], f"{title}{more}: {cause}")


def _lost_settings(agent: Agent, addresses: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields the text of each notice, and the key that it is about."""
    known = _OF_A_NODE if agent.registered else _OF_AN_AGENT
    if keys := list(_lost(agent.settings, known, {agent.address})):
        yield f"pulsemap has no counterpart for {', '.join(keys)}", keys[0].partition(".")[0]
    key = agent.settings.spelling("advertiseAddr", "bindAddr")
    if key and not addresses:
        given = agent.settings.text(key)
        if error := next(unfilled(given, any_variable=True), None):
            yield f"{key} is left out: {error.cause}", key
        elif not is_host(given) and not is_own_host(given):
            yield f"{key} is left out: it is not an IP address or a host name", key


def _lost(fields: Map, known: re.Pattern[str], own: set[str], inside: str = "") -> Iterator[str]:
    for key, value in fields.items():
        path = fold(inside + key)
        if known.fullmatch(path):
            continue
        if path in _GROUPS and (group := fields.child(key)):
            yield from _lost(group, known, own, f"{key}.")
        elif path in _DEFAULTS:
            if value != "" and str(value).rstrip(".") != _DEFAULTS[path]:
                yield inside + key
        elif _is_set(value, own if path.startswith("taggedaddresses.") else set()):
            yield inside + key


def _is_set(value: Any, own: set[str]) -> bool:
    """Ignores the empty values and the copies of the host's `own` address that a listing has."""
    if isinstance(value, dict):
        # An empty sidecar_service asks for a proxy with default settings.
        return any(fold(k) == "sidecarservice" or _is_set(value[k], own) for k in value)
    if isinstance(value, list):
        return any(_is_set(each, own) for each in value)
    return value not in (None, "", "false", *own) and not is_zero(value)
