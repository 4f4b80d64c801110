"""Translates Crossplane's classic load balancers and their attachments, from each provider."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pulsemap.inventory.expand import valid_name
from pulsemap.manifests.document import Document, Loaded
from pulsemap.manifests.foreign.crossplane import EXTERNAL_NAME, Link, Managed, id_of
from pulsemap.manifests.kubernetes import ADDRESS, ADOPT
from pulsemap.manifests.located import Map, is_true, listed, mappings_in
from pulsemap.manifests.problems import Problem
from pulsemap.model.fields import INSTANCE_ID, is_token
from pulsemap.model.kinds.classic import ElbSpec, attachment_label

_SUBNET_KEYS = ("subnetId", "subnets", "subnet")
_GROUP_KEYS = ("securityGroupId", "securityGroups", "securityGroup")
# For each of our fields: Crossplane's names for it, the kind that its refs name, and the id prefix.
_NETWORK = {
    "subnetIds": (_SUBNET_KEYS, "Subnet", "subnet-"),
    "securityGroupIds": (_GROUP_KEYS, "SecurityGroup", "sg-"),
}


def balancer(document: Document, loaded: Loaded) -> Iterator[Document]:
    managed = Managed(document, loaded)
    spec = managed.spec
    if name := document.annotation(EXTERNAL_NAME):
        spec.put("name", name, document.metadata.line_of("annotations"))
    spec.move("listener", "listeners")
    for listener in mappings_in(spec.find("listeners")):
        listener.move("lbPort", "loadBalancerPort")
        listener.move("lbProtocol", "protocol")
        if listener.find("sslCertificateId") == "":
            listener.take("sslCertificateId")
    if is_true(spec.take("internal")):
        spec.put("scheme", "internal")
    unsupported = ("accessLogs", "desyncMitigationMode", "sourceSecurityGroup")
    document.leave_out(spec, "pulsemap does not set this on an ELB", *unsupported)
    _resolve_network(managed)

    line = spec.line_of("instances")
    instances = [(str(each), Link("", line, None)) for each in listed(spec.take("instances"))]
    links = managed.links(spec, ["Instance"], "instances", "instance")
    for instance, link in instances or [(_instance_id(document, each), each) for each in links]:
        name = valid_name(f"{document.name}-{instance}")
        yield _attach(managed, document.name, name, instance, link)

    if managed.observed:
        spec.put("adopt", "true")
        managed.adopt(ElbSpec)
    elif document.data.child("status").child("atProvider").text("dnsName"):
        hint = f'To use the one that exists, add the annotation {ADOPT}: "true".'
        document.notice(0, "its status says that it exists, and a deploy would create it", hint)
    yield document.becoming("ELB", document.metadata, spec)


def _resolve_network(managed: Managed) -> None:
    spec = managed.spec
    for ours, (stems, kind, prefix) in _NETWORK.items():
        spec.move(stems[1], ours)
        links = managed.links(spec, [kind], *stems)
        if links and not spec.spelling(ours) and not managed.observed:
            ids = [id_of(link.target, prefix) for link in links]
            spec.put(ours, ids, links[0].line)
            theirs = stems[1] if "upbound" in managed.document.group else ours
            for link in (link for link, id_ in zip(links, ids, strict=True) if id_ is None):
                cause = f"the {kind} {link.name} has no id among these files"
                hint = f"Write {theirs}: [{prefix}...] under forProvider, or load that {kind} with "
                hint += f"the annotation {EXTERNAL_NAME}: {prefix}..."
                managed.document.refuse(link.line, cause, hint)
    if spec.spelling("subnetIds"):
        spec.take("availabilityZones")  # Crossplane fills in the subnets' zones.


def attachment(document: Document, loaded: Loaded) -> Iterator[Document]:
    managed = Managed(document, loaded)
    spec = managed.spec
    by_ref = managed.link(spec, ["ELB"], "elbName", "elb")
    source = managed.link(spec, ["Instance"], "instanceId", "instance")
    line = spec.line_of("instanceId", "instance")
    aws_name, instance = spec.take("elbName", "elb"), spec.take("instanceId", "instance")
    for key in (key for key in spec if key.lower() not in ("region", "deletionpolicy")):
        hint = "An attachment has a region, an ELB and an instance."
        document.refuse(spec.line_of(key), f"{key} is an unknown key", hint)

    if aws_name:
        named = loaded.having(["ELB"], _by_aws_name, str(aws_name))
        elb = named[0].name if named else str(aws_name)
    elif by_ref and (by_ref.target or " " not in by_ref.name):
        elb = by_ref.name
    else:
        cause = f"there is no ELB {by_ref.name}" if by_ref else "it names no ELB"
        elb = ""
        document.refuse(spec.line, cause, "Give its name, or a ref to it.")
    if source and not instance:
        instance = _instance_id(document, source)
    elif not instance:
        document.refuse(spec.line, "it names no instance", "Give its id.")
    link = source or Link("", line, None)
    yield _attach(managed, elb, document.name, str(instance), link)


def _by_aws_name(elb: Document) -> list[str]:
    return [elb.annotation(EXTERNAL_NAME) or elb.data.child("spec").text("name") or elb.name]


def _instance_id(document: Document, link: Link) -> str:
    found = id_of(link.target, "i-")
    if found is None:
        hint = f"Write its id, or load it with the annotation {EXTERNAL_NAME}: i-..."
        document.refuse(link.line, f"the Instance {link.name} has no id among these files", hint)
    return found or ""


@dataclass(eq=False)
class _StandIn(Document):
    """The workload that an attachment becomes, unless its instance already has a workload."""

    label: Mapping[str, str] = field(default_factory=dict)
    caveat: Problem | None = None


def _attach(managed: Managed, elb: str, name: str, instance: str, link: Link) -> Document:
    document, label, caveat = managed.document, attachment_label(elb), None
    if instance and not re.fullmatch(INSTANCE_ID, instance) and not is_token(instance):
        hint = "Write the instance's own, like i-0123456789abcdef0."
        document.refuse(link.line, f"{instance!r} is not an EC2 instance id", hint)
    observed = link.target.data.child("status").child("atProvider") if link.target else Map()
    address = document.annotation(ADDRESS) or observed.text("privateIp", "privateIpAddress")
    if not address:
        region = managed.spec.text("region")
        domain = "ec2" if region in ("", "us-east-1") else f"{region}.compute"
        address = f"{instance}.{domain}.internal"
        cause = f"{instance} has no address here, so it gets {address}"
        hint = f"To check it, give the annotation {ADDRESS}, or a Workload with this instanceId."
        caveat = document.problem((), cause, hint, link.line)
    spec = Map(link.line, address=address, instanceId=instance)
    labels = document.metadata.child("labels") | label
    metadata = Map(document.line, name=name, namespace=document.namespace, labels=labels)
    workload = document.becoming("Workload", metadata, spec)
    return _StandIn(**vars(workload), label=label, caveat=caveat)


def join_attachments(documents: Sequence[Document]) -> Iterator[Document]:
    """Drops each stand-in whose instance has workloads, and gives those the ELB's label."""
    workloads = defaultdict(list)
    for document in documents:
        if document.kind == "Workload" and not isinstance(document, _StandIn):
            workloads[_instance_of(document)].append(document.metadata)
    for document in documents:
        if isinstance(document, _StandIn) and _instance_of(document) in workloads:
            for metadata in workloads[_instance_of(document)]:
                metadata.put("labels", {**metadata.child("labels"), **document.label})
            continue
        if isinstance(document, _StandIn) and document.caveat:
            document.remarks.notices.append(document.caveat)
        yield document


def _instance_of(workload: Document) -> tuple[str, str]:
    return workload.namespace, workload.data.child("spec").text("instanceId")
