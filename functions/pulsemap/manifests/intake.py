"""Sorts parsed documents into pulsemap's own, foreign ones to translate, and ones to skip."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from pulsemap.manifests.app import MANIFEST_KINDS
from pulsemap.manifests.document import API_VERSION, Document, Loaded, Remarks, respelt_twice
from pulsemap.manifests.foreign import cloudmap, consul, elb, gardener, paperlb
from pulsemap.manifests.located import Map, copied
from pulsemap.manifests.problems import Problem
from pulsemap.manifests.spelling import spelt
from pulsemap.model.base import Invalid, fold, suggest
from pulsemap.model.kinds.registry import STACK_WIDE

_ONLY_OURS = {fold(kind) for kind in MANIFEST_KINDS} - {
    "app",
    "node",
    "service",
}  # Others have those too.
_CONSUL_V1 = ("service", "services", "check", "checks")

# Takes a document, and all the loaded documents, among which its references are resolved.
Translate = Callable[[Document, Loaded], Iterable[Document]]

_CLOUD_MAP = {"Service": cloudmap.service, **dict.fromkeys(cloudmap.NAMESPACES, cloudmap.namespace)}
_UPJET_ELB = {"ELB": elb.balancer, "Attachment": elb.attachment}
_NATIVE_ELB = {"ELB": elb.balancer, "ELBAttachment": elb.attachment}
# For each foreign API group, the function that translates each of its kinds.
_GROUPS: dict[str, Mapping[str, Translate]] = {
    "servicediscovery.aws.upbound.io": _CLOUD_MAP,
    "servicediscovery.aws.m.upbound.io": _CLOUD_MAP,
    "servicediscovery.aws.crossplane.io": _CLOUD_MAP,
    "elb.aws.upbound.io": _UPJET_ELB,
    "elb.aws.m.upbound.io": _UPJET_ELB,
    "elasticloadbalancing.aws.crossplane.io": _NATIVE_ELB,
    "lb.paperlb.com": {"LoadBalancer": paperlb.balancer, "LoadBalancerConfig": paperlb.config},
    "core.gardener.cloud": {"Plant": gardener.plant},
    consul.GROUP: consul.KINDS,
}


def receive(data: Any, file: str, line: int, namespace: str, remarks: Remarks) -> Document | None:
    if not isinstance(data, dict):
        hint = "A manifest is a mapping with apiVersion, kind, metadata and spec."
        remarks.problems.append(Problem(file, line, "this is not a manifest", hint))
        return None
    document = Document(file, line, copied(data), remarks)
    if not document.data.spelling("kind"):
        consul.in_kubernetes_style(document.data)
    ours = _is_ours(document)
    if not ours:
        document.data = copied(document.data, nulls=False)
    metadata = document.metadata
    kinds = MANIFEST_KINDS if ours else _GROUPS.get(document.group, {})
    document.kind = spelt(document.data.text("kind"), kinds)
    document.name = metadata.text("name")
    if document.kind not in STACK_WIDE:
        document.namespace = metadata.text("namespace") or namespace
    return document


def _is_ours(document: Document) -> bool:
    """Claims a misspelt apiVersion too, because a deploy would prune a skipped document."""
    version = document.data.text("apiVersion").lower()
    if "/" not in version and fold(document.data.text("kind")) in _ONLY_OURS:
        return True
    return not version or bool(get_close_matches(version.partition("/")[0], ["pulsemap"], 1, 0.75))


def translate(document: Document, loaded: Loaded) -> Iterator[Document]:
    """Yields the pulsemap/v1 documents that this document stands for."""
    kind, data, translators = document.kind, document.data, _GROUPS.get(document.group, {})
    if not kind and data.spelling(*_CONSUL_V1):
        hint = "Convert it with `pulsemap import consul`."
        document.refuse(0, "this is a Consul v1 definition, not a manifest", hint)
    elif not kind:
        document.reject(Invalid("this is required", suggest("", MANIFEST_KINDS), ("kind",)))
    elif _is_ours(document):
        yield from _ours(document, loaded)
    elif translator := translators.get(kind):
        verbatim = "metadata" if document.group == consul.GROUP else ""
        for error in respelt_twice(data, verbatim=verbatim):
            document.reject(error)
        yield from translator(document, loaded)
    elif near := get_close_matches(kind, translators, 1, 0.9):
        document.reject(Invalid(f"{kind!r} is not a kind", f"Did you mean {near[0]!r}?", ("kind",)))
    else:
        document.notice(
            0, f"skipped: pulsemap has no use for this kind of {data.text('apiVersion')}"
        )


def _ours(document: Document, loaded: Loaded) -> Iterator[Document]:
    kind, data = document.kind, document.data
    if kind not in MANIFEST_KINDS:
        document.reject(
            Invalid(f"{kind!r} is not a kind", suggest(kind, MANIFEST_KINDS), ("kind",))
        )
        return
    if not data.spelling("apiVersion"):
        hint = f"Add apiVersion: {API_VERSION}."
        problem = document.problem(("apiVersion",), "this is required", hint)
        document.remarks.problems.append(problem)
    if kind == "LoadBalancer" and isinstance(data.find("spec"), Map):
        list(paperlb.balancer(document, loaded))  # This fills in the spec in place.
    yield document
