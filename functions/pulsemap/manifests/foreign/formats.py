"""Maps each foreign API group and kind to the function that translates it."""

from collections.abc import Callable, Iterable, Mapping

from pulsemap.manifests.document import Document, Loaded
from pulsemap.manifests.foreign import cloudmap, consul, elb, gardener, paperlb

# Takes a document, and all the loaded documents, among which its references are resolved.
Translate = Callable[[Document, Loaded], Iterable[Document]]

_CLOUD_MAP = {"Service": cloudmap.service, **dict.fromkeys(cloudmap.NAMESPACES, cloudmap.namespace)}
_UPJET_ELB = {"ELB": elb.balancer, "Attachment": elb.attachment}
_NATIVE_ELB = {"ELB": elb.balancer, "ELBAttachment": elb.attachment}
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


def kinds_of(group: str) -> Mapping[str, Translate]:
    return _GROUPS.get(group, {})
