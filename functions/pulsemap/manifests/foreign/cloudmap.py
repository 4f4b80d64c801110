"""Translates Crossplane's Cloud Map services and namespaces, from each provider."""

from collections.abc import Iterator

from pulsemap.manifests.document import Document, Loaded, by_name
from pulsemap.manifests.foreign.crossplane import EXTERNAL_NAME, Link, Managed, id_of
from pulsemap.manifests.located import Map
from pulsemap.model.base import fold
from pulsemap.model.kinds.cloudmap import ServiceSpec
from pulsemap.model.kinds.namespace import CloudMapNamespaceSpec

NAMESPACES = ("HTTPNamespace", "PrivateDNSNamespace", "PublicDNSNamespace")
_ANY_NAMESPACE = (*NAMESPACES, "CloudMapNamespace")


def namespace(document: Document, loaded: Loaded) -> Iterator[Document]:
    managed = Managed(document, loaded)
    spec = managed.spec
    spec.put("type", document.kind.removesuffix("Namespace"))
    spec.move("vpc", "vpcId")
    vpc = managed.link(spec, ["VPC"], "vpc", "vpcId")
    document.leave_out(spec, "AWS's default applies", "properties", "creatorRequestId")
    adopted = managed.adopt_by_id("ns-", CloudMapNamespaceSpec)
    if document.kind == "PrivateDNSNamespace" and not adopted and not spec.spelling("vpcId"):
        if vpc and (vpc_id := id_of(vpc.target, "vpc-")):
            spec.put("vpcId", vpc_id, vpc.line)
        else:
            cause = f"the VPC {vpc.name} has no id" if vpc else "it names no VPC"
            hint = "For another, write vpc: vpc-... under forProvider."
            document.notice(vpc.line if vpc else 0, f"{cause}, so the stack's is used", hint)
    yield document.becoming("CloudMapNamespace", document.metadata, spec)


def service(document: Document, loaded: Loaded) -> Iterator[Document]:
    managed = Managed(document, loaded)
    spec = managed.spec
    dns = spec.child("dnsConfig")
    links = [managed.link(each, _ANY_NAMESPACE, "namespaceId") for each in (spec, dns)]
    if dns.text("namespaceId") and spec.text("namespaceId") not in ("", dns.text("namespaceId")):
        document.refuse(dns.line_of("namespaceId"), "two namespaces are given", "Keep one.")
    dns.move("namespaceId", "namespaceId", spec)
    if not dns:
        spec.take("dnsConfig")
    if fold(spec.text("type")) in ("dns", "dnshttp"):  # What AWS reports for the default.
        spec.take("type")
    document.leave_out(spec, "AWS's default applies", "creatorRequestId")

    if managed.adopt_by_id("srv-", ServiceSpec):
        spec.take("namespaceId")
    elif (given := spec.text("namespaceId")) and not given.startswith(("ns-", "${Token[")):
        named = loaded.having(_ANY_NAMESPACE, by_name, given)
        line = spec.line_of("namespaceId")
        if not named:
            hint = "Write the namespace's id, ns-..., or load the namespace of that name too."
            document.refuse(line, f"{given!r} is not a namespace id", hint)
        else:
            document.notice(line, f"{given} is not an id, and is taken for {named[0].title}")
            spec.take("namespaceId")
            _place(document, spec, Link(given, line, named[0]))
    elif not given and (link := next(filter(None, links), None)):
        _place(document, spec, link)
    yield document.becoming("Service", document.metadata, spec)


def _place(document: Document, spec: Map, link: Link) -> None:
    if link.target and link.target.namespace != document.namespace:
        if namespace_id := id_of(link.target, "ns-"):
            spec.put("namespaceId", namespace_id, link.line)
        else:
            hint = f"Move it here, or give it the annotation {EXTERNAL_NAME}: ns-..."
            document.refuse(link.line, f"{link.target.title} is in another namespace", hint)
    elif link.target is None and " " in link.name:
        hint = "Load its file too, or write namespaceId: ns-..."
        document.refuse(link.line, f"there is no Cloud Map namespace {link.name}", hint)
    else:  # A namespace that is not among the files may be in the stack.
        spec.put("namespaceRef", Map(link.line, name=link.name), link.line)
