"""Translates Consul's v2 catalog resources."""

from collections.abc import Iterator
from contextlib import suppress

from pulsemap.manifests.consul import values
from pulsemap.manifests.document import Document, Loaded
from pulsemap.manifests.located import Map, is_true, listed, mappings_in
from pulsemap.model.base import Invalid, fold
from pulsemap.model.duration import parse_duration

GROUP = "catalog.consul"
_STATUSES = {"1": "passing", "2": "warning", "3": "critical", "4": "maintenance"}
_INSTANCE_ID = "pulsemap/instance-id"


def in_kubernetes_style(data: Map) -> None:
    """Gives a v2 resource an apiVersion, a kind and metadata. Leaves any other data alone."""
    identity = data.child("id")
    if not identity.spelling("type"):
        return
    group, version, kind = _type_of(identity)
    metadata = Map(identity.line)
    identity.move("name", "name", metadata)
    data.move("metadata", "labels", metadata)
    if (namespace := identity.child("tenancy").text("namespace")) and not kind.startswith("Node"):
        metadata.put("namespace", namespace, identity.line_of("tenancy"))
    data.put("metadata", metadata, identity.line)
    data.update(apiVersion=f"{group}.consul/{version}", kind=kind)


def _type_of(identity: Map) -> tuple[str, str, str]:
    if gvk := identity.text("type"):
        rest, _, kind = gvk.rpartition(".")
        group, _, version = rest.rpartition(".")
        return group, version, kind
    type_ = identity.child("type")
    return type_.text("group"), type_.text("groupVersion"), type_.text("kind")


def _data_of(document: Document) -> Map:
    tenancy = document.data.child("id").child("tenancy")
    for key in ("partition", "peerName"):
        if tenancy.text(key) not in ("", "default", "local"):
            document.leave_out(tenancy, "a stack has only namespaces", key)
    data = document.data.child("data")
    data.take("@type")
    return data


def _host(document: Document) -> Map:
    """Returns the spec, with the fields that a workload and a node share translated."""
    spec = _data_of(document)
    line = spec.line_of("addresses")
    addresses = mappings_in(spec.take("addresses"))
    reachable = [each for each in addresses if not each.text("host").startswith("unix:")]
    chosen = min(reachable, key=lambda each: is_true(each.find("external")), default=None)
    if chosen is None:
        document.refuse(line, "it has no address that can be probed", "Add one with a host.")
        return spec
    spec.put("address", chosen.find("host"), chosen.line_of("host"))
    if cause := values.only_in_consul(chosen.text("host")):
        document.notice(chosen.line_of("host"), cause, values.DNS_HINT)
    if others := [each.text("host") for each in addresses if each is not chosen]:
        document.notice(line, f"{chosen.text('host')} is its address, and not {', '.join(others)}")
    if spec.spelling("ports"):
        ports, served = spec.child("ports"), {*map(str, listed(chosen.find("ports")))}
        numbers = {name: ports.child(name).find("port") for name in ports}
        ports.clear()
        ports.update({name: port for name, port in numbers.items() if name in (served or [name])})
        spec.put("ports", ports)
    spec.child("locality").move("zone", "zone", spec)
    spec.take("locality")
    document.metadata.child("labels").move(_INSTANCE_ID, "instanceId", spec)
    return spec


def _workload(document: Document, loaded: Loaded) -> Iterator[Document]:
    spec = _host(document)
    if spec.text("nodeName"):
        spec.move("nodeName", "node")
    spec.take("nodeName")
    document.leave_out(spec, "it belongs to Consul's mesh and DNS", "identity", "dns")
    yield document.becoming("Workload", document.metadata, spec)


def _node(document: Document, loaded: Loaded) -> Iterator[Document]:
    yield document.becoming("Node", document.metadata, _host(document))


def _status(document: Document, loaded: Loaded) -> Iterator[Document]:
    spec, owner = _data_of(document), document.data.child("owner")
    owner.move("name", "owner", spec)
    _make_valid(document, spec, "type")
    if status := _STATUSES.get(spec.text("status")):
        spec.put("status", status)
    of_node = document.kind == "NodeHealthStatus" or fold(_type_of(owner)[2]) == "node"
    if of_node:
        document.metadata.take("namespace")
    kind = "NodeHealthStatus" if of_node else "HealthStatus"
    yield document.becoming(kind, document.metadata, spec)


def _checks(document: Document, loaded: Loaded) -> Iterator[Document]:
    spec = _data_of(document)
    for check in mappings_in(spec.find("healthChecks")):
        _make_valid(document, check, "name")
        for key in ("interval", "timeout", "deregisterCriticalAfter"):
            if values.is_zero(check.text(key)):
                check.take(key)
        _at_least(document, check, "interval", 60 if check.spelling("osService") else 1)
        _at_least(document, check, "deregisterCriticalAfter", 60)
        for protocol, key in (("http", "url"), *((p, "address") for p in ("tcp", "udp", "grpc"))):
            definition = check.child(protocol)
            for unset in [name for name, value in definition.items() if value == ""]:
                del definition[unset]
            _aim(document, check.text("name"), definition, key)
    yield document.becoming("HealthChecks", document.metadata, spec)


def _aim(document: Document, name: str, definition: Map, key: str) -> None:
    target, line, tls = definition.text(key), definition.line_of(key), definition.child("tls")
    if cause := values.only_in_consul(values.host_in(target) or ""):
        document.notice(line, f"in {name}, {cause}", values.DNS_HINT)
    if (moved := values.at_the_workload(target)) == target:
        return
    definition.put(key, moved)
    cause = f"in {name}, the agent's own host becomes the workload's address"
    if key == "url" and not definition.child("header").spelling("host"):
        cause += ", also in the Host header"
    secure = is_true(tls.find("useTls")) or target.lower().startswith("https:")
    if secure and not tls.text("tlsServerName") and (tls_name := values.tls_name(target)):
        tls.put("tlsServerName", tls_name)
        definition.put("tls", tls)
        cause += f"; its TLS name stays {tls_name}"
    document.notice(line, cause)


def _make_valid(document: Document, parent: Map, key: str) -> None:
    if (given := parent.text(key)) and (valid := values.tidy_name(given)) != given:
        parent.put(key, valid)
        document.notice(parent.line_of(key), f"the {key} {given!r} becomes {valid}")


def _at_least(document: Document, check: Map, key: str, least: int) -> None:
    with suppress(Invalid):  # The model reports a malformed duration later.
        if parse_duration(check.text(key)) < least:
            check.put(key, str(least))
            document.notice(check.line_of(key), f"{key} is raised to the least, {least}s")


KINDS = {
    "Workload": _workload,
    "Node": _node,
    "HealthStatus": _status,
    "NodeHealthStatus": _status,
    "HealthChecks": _checks,
}
