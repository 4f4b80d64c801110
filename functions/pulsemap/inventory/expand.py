"""Derives the resources that other resources imply. Expanding twice changes nothing."""

import re
from collections.abc import Iterator, Mapping

from pulsemap.model.base import digest
from pulsemap.model.fields import NAME, is_token
from pulsemap.model.kinds.checks import HealthChecks
from pulsemap.model.kinds.cloudmap import Service
from pulsemap.model.kinds.namespace import CloudMapNamespace
from pulsemap.model.kinds.updater import LoadBalancer
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.resource import Ref, Resource


def valid_name(text: str, *distinguished_by: object) -> str:
    """Returns a valid name for the text. Different arguments never give the same name."""
    if not distinguished_by and re.fullmatch(NAME, text, re.ASCII):
        return text
    stem = re.sub(r"[^\w.:@-]", "-", text, flags=re.ASCII).lstrip("_.:@-")[:100]
    return f"{stem or 'member'}-{digest(text, *distinguished_by)[:8]}"


def static_targets(balancer: LoadBalancer) -> Iterator[Workload]:
    """Yields a Workload for each of the balancer's static targets, so that it can be checked."""
    for index, target in enumerate(balancer.spec.targets):
        host = str(index) if is_token(target.host) else target.host
        metadata = {
            "name": valid_name(f"{balancer.name}-{host}-{target.port}"),
            "namespace": balancer.metadata.namespace,
            "labels": balancer.own_labels,
        }
        spec = {"address": target.host, "ports": {"target": target.port}}
        document = {"metadata": metadata, "spec": spec}
        yield Workload.model_validate(document, context={"tokens": True})


def without_route53(
    service: Service, resources: Mapping[Ref, Resource]
) -> tuple[Service, HealthChecks | None] | None:
    """Replaces a Route 53 check, which cannot reach a private namespace, with a pulsemap check."""
    theirs, ref = service.spec.health_check_config, service.namespace_ref
    namespace = resources.get(ref) if ref else None
    is_private = isinstance(namespace, CloudMapNamespace) and namespace.spec.type == "PrivateDNS"
    if not (theirs and is_private):
        return None
    spec = service.spec.revised(health_check_config=None)
    converted = service.revised(spec=spec)
    if spec.workloads is None:
        return converted, None

    port = f"${{ports.{spec.port}}}" if isinstance(spec.port, str) else spec.port or "${port}"
    address = f"${{address}}:{port}"
    # As in Route 53, 2xx and 3xx pass, and no certificate is verified.
    http = {
        "url": f"{theirs.type.lower()}://{address}/{(theirs.resource_path or '').lstrip('/')}",
        "expect": {"status": list(range(200, 400))},
        "tls": {"tlsSkipVerify": theirs.type == "HTTPS"},
    }
    check: dict[str, object] = {"name": theirs.type.lower()}
    check |= {"tcp": {"address": address}} if theirs.type == "TCP" else {"http": http}
    check["successBeforePassing"] = check["failuresBeforeCritical"] = theirs.failure_threshold
    name = valid_name(f"{service.name}-service")
    document = {
        "metadata": {"name": name, "namespace": service.metadata.namespace},
        "spec": {"workloads": spec.workloads, "healthChecks": [check]},
    }
    return converted, HealthChecks.model_validate(document)


def names_of_discovered(stem: str, owner: Ref) -> tuple[str, str]:
    """Returns a member's own name, and a fallback for when another workload has that name."""
    return valid_name(stem), valid_name(stem, str(owner))
