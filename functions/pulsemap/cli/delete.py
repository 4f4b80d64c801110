"""The `delete` command, which removes one resource from a stack."""

from collections.abc import Iterable

from pulsemap.cli import options, output
from pulsemap.cli.connect import connect
from pulsemap.cli.options import DEFAULT_STACK, BadUsage, Failed, Into, Json, StackName
from pulsemap.inventory.catalog import Catalog
from pulsemap.inventory.validation import still_required
from pulsemap.local import provision
from pulsemap.model.fleet import of_kind
from pulsemap.model.kinds.cloudmap import Service
from pulsemap.model.kinds.registry import STACK_WIDE, AnyResource
from pulsemap.model.kinds.sink import AwsResource
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.records.declared import Declared
from pulsemap.model.resource import HOST_KINDS, Ref


def delete(
    kind: options.Kind,
    name: str,
    namespace: Into = "default",
    stack: StackName = DEFAULT_STACK,
    json: Json = False,
) -> None:
    """Remove a resource. A deleted workload leaves traffic at once."""
    kind = options.kind_named(kind)
    ref = Ref(kind, "" if kind in STACK_WIDE else namespace, name)
    connection = connect(stack)
    catalog = Catalog(connection.context, connection.who)
    existing, ids = {key: each.resource for key, each in catalog.stored.items()}, catalog.aws_ids
    if ref in catalog.unreadable:
        connection.report([*catalog.remove([ref])], json)
        return
    if ref not in existing:
        if ref.is_push:
            notice = "only pushed statuses can be deleted. A probed one goes with its check."
            output.warn(f"notice: {notice}")
        raise options.not_found(ref, existing)
    resource = existing[ref]
    for other in existing.values():
        if isinstance(other, Service) and other.namespace_ref == ref:
            raise Failed(f"{other.ref.title} is in {ref.title}. Delete that first.")
    for problem in still_required(existing, {k: v for k, v in existing.items() if k != ref}):
        raise Failed(f"{problem.cause}. Change that sink first.")

    created = isinstance(resource, AwsResource) and resource.given_id is None
    if created and not connection.embedded:
        hint = "Remove it from the manifests and run `cdk deploy`."
        raise BadUsage(f"the stack created {ref.title}. {hint}")
    _warn_of_effects(catalog.stored[ref], existing.values())
    connection.report([*catalog.remove([ref])], json)
    if created and isinstance(resource, AwsResource) and resource.spec.deletion_policy == "Delete":
        provision.delete_resource(connection.context.aws, resource, ids[ref])


def _warn_of_effects(doomed: Declared, existing: Iterable[AnyResource]) -> None:
    ref = doomed.resource.ref
    if doomed.member:
        sink = Ref.parse(doomed.declared_by).title
        output.warn(
            f"notice: {sink} discovered it, and will again for as long as it is there. "
            f"To keep it out: pulsemap maintenance {ref.name}"
        )
    if ref.kind == "Discovery":
        output.warn(
            "notice: the workloads that it found are deleted too, once their sinks let them go."
        )
    hosted = [each for each in of_kind(Workload, existing) if each.spec.node == ref.name]
    if hosted and ref.kind in HOST_KINDS:
        output.warn(f"notice: this makes {output.count(len(hosted), 'workload')} on it critical.")
