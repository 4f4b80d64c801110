"""The `export` command, which prints what was declared as manifests."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import yaml
from typer import Option

from pulsemap.cli import options, output
from pulsemap.cli.connect import connect
from pulsemap.cli.options import DEFAULT_STACK, Json, Namespace, StackName
from pulsemap.inventory.catalog import ttl_checks
from pulsemap.inventory.expand import static_targets
from pulsemap.manifests.hidden import HIDDEN, KINDS_WITH_KEYS, masked
from pulsemap.model.fleet import of_kind
from pulsemap.model.kinds.registry import KINDS, AnyResource
from pulsemap.model.kinds.status import PushedStatus
from pulsemap.model.kinds.updater import LoadBalancer
from pulsemap.model.records.declared import APPLY, DEPLOY, Declared


def export(
    set_name: Annotated[str | None, Option("--set", metavar="NAME", help="Only this set.")] = None,
    namespace: Namespace = None,
    stack: StackName = DEFAULT_STACK,
    json: Json = False,
) -> None:
    """Print what applies and deploys have declared, as YAML. Applying it changes nothing."""
    table = connect(stack).context.table.tolerant()
    declared = table.specs.snapshot(table.all_declared).in_force
    options.require_all_read(
        table.unreadable
    )  # A part could be taken for the whole, and pruned to.
    chosen = [
        each.resource
        for each in _from_manifests(declared)
        if set_name in (None, each.set) and namespace in (None, each.resource.ref.namespace)
    ]
    order = {kind: position for position, kind in enumerate(KINDS)}
    documents = [*map(_document, sorted(chosen, key=lambda each: (order[each.kind], each.ref)))]
    if json:
        output.print_json(documents)
    elif documents:
        output.print_text(yaml.safe_dump_all(documents, sort_keys=False))
    else:
        output.warn("notice: there is nothing to export.")


def _from_manifests(declared: Iterable[Declared]) -> Iterator[Declared]:
    """Leaves out what servers say of themselves, and what another manifest implies."""
    written = [e for e in declared if e.declared_by in (APPLY, DEPLOY) and not e.withdrawn]
    resources = [each.resource for each in written]
    implied = {e.ref: e for lb in of_kind(LoadBalancer, resources) for e in static_targets(lb)}
    expiring = ttl_checks(resources)
    for each, resource in zip(written, resources, strict=True):
        is_a_heartbeat = isinstance(resource, PushedStatus) and resource.spec.type in expiring
        if not is_a_heartbeat and resource.ref not in implied:
            yield each


def _document(resource: AnyResource) -> dict[str, Any]:
    given = resource.model_dump(mode="json", exclude_defaults=True)
    document = {"apiVersion": resource.api_version, "kind": resource.kind, **given}
    if resource.metadata.namespace:  # Or `apply -n` would move it.
        document["metadata"]["namespace"] = resource.metadata.namespace
    shown: dict[str, Any] = masked(document) if resource.kind in KINDS_WITH_KEYS else document
    if shown != document:
        output.warn(
            f"notice: {resource.ref.title} has plain text that may be a key, which is printed as "
            f"{HIDDEN!r}. Applying that to this stack keeps the stored value."
        )
    return shown
