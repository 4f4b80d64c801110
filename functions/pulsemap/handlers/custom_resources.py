"""Stores a deploy's resources in the table, and empties the services that it will delete."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from pulsemap.aws import AWS_ERRORS
from pulsemap.context import Context
from pulsemap.history.recorder import record_steps
from pulsemap.inventory.catalog import BY_DEPLOY, Catalog
from pulsemap.inventory.limits import excesses
from pulsemap.inventory.validation import Violation, review
from pulsemap.messaging.pacing import in_vpc
from pulsemap.model.fleet import Fleet
from pulsemap.model.kinds.cloudmap import OWNER_ATTRIBUTE
from pulsemap.model.kinds.registry import AnyResource
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.records.sink_state import SinkState
from pulsemap.model.resource import Ref
from pulsemap.scaling.hooks import close_groups, with_unwanted_hooks
from pulsemap.sinks import cloudmap
from pulsemap.sinks.base import SinkError

Wait = Callable[[], bool]  # Pauses between two polls, and returns whether there is time for more.

_WHO = "a deploy"
_UPDATER_PATIENCE = 60  # Seconds.


class DeployFailed(Exception):
    pass


def deploy(
    context: Context,
    resources: Sequence[AnyResource],
    aws_ids: Mapping[Ref, str],
    wait: Wait,
    is_destroy: bool = False,
) -> tuple[Counter[str], list[str]]:
    """Replaces what earlier deploys declared with `resources`. A rollback is just another call.

    Returns how many resources had each outcome, and the removed updaters that could not be told.
    """
    # Synth could not see the values of tokens, and may not have known the region.
    _refuse(review(resources, context.aws.region, context.settings.account or None))
    if is_destroy:  # Nothing would be left to put back the members of the sinks that were applied.
        applied = Catalog(context, _WHO)
        sinks = (ref for ref, each in applied.stored.items() if isinstance(each.resource, Sink))
        record_steps(context, [*applied.remove(sinks)], _WHO)
    catalog = Catalog(context, _WHO)
    _refuse(catalog.conflicts(resources, aws_ids, BY_DEPLOY))
    unwanted = catalog.unwanted(resources, BY_DEPLOY)
    kept = {ref: each for ref, each in catalog.resources.items() if ref not in unwanted}
    after = [*(kept | {each.ref: each for each in resources}).values()]
    refs = {each.ref for each in resources}
    for error, ref, other in excesses(after, Fleet(after)):
        if refs & {ref, other}:
            raise DeployFailed(f"{ref.title}: {error}")
    steps = list(catalog.put(resources, aws_ids, BY_DEPLOY))
    record_steps(context, steps, _WHO)
    # A removed sink or hook must be gone before this returns, because the rights to it go next.
    # One that was applied keeps its rights until the stack goes, and must not block a deploy.
    close_groups(context, is_destroy)
    _await_unhooking(context, wait, is_destroy)
    return Counter(step.verb for step in steps), _await_finalizing(context, wait, is_destroy)


def _refuse(found: Iterable[Violation]) -> None:
    if violations := [each for each in found if not each.notice]:
        raise DeployFailed(" ".join(f"{v.ref.title}: {v.cause}. {v.hint}" for v in violations))


def refuse_to_remove(context: Context, kept: Collection[str]) -> None:
    """Fails a deploy that has no manifests, if earlier deploys declared anything but `kept`."""
    table = context.table.tolerant()
    declared = table.specs.snapshot(table.all_declared).in_force
    lost = [e.resource.ref for e in declared if BY_DEPLOY.drops(e)]
    if lost := [ref for ref in lost if str(ref) not in kept]:
        raise DeployFailed(
            f"This deploy has no manifests, so it would remove the {len(lost)} resources that "
            f"earlier deploys declared, such as {lost[0].title}. Pass -c manifests=PATH, or "
            "-c removeAll=true if they should all go."
        )


def _await_unhooking(context: Context, wait: Wait, of_all: bool) -> None:
    while hooked := [e for e in with_unwanted_hooks(context) if of_all or not e.applied]:
        context.queues.enqueue_sync({each.discovery for each in hooked}, context.clock())
        if not wait():
            state = context.table.tolerant().discoveries.get(hooked[0].discovery)
            why = state.trouble.message if state and state.trouble else ""
            raise DeployFailed(f"The group {hooked[0].name} still has the stack's hooks. {why}")


def _unfinalized(context: Context) -> list[SinkState]:
    """Returns the stored states of the sinks that are no longer declared."""
    table = context.table.tolerant()
    states = [
        row.value.revised(last_applied=(), members=(), would=()) for row in table.sinks.heads()
    ]
    declared = table.specs.in_force([*(state.sink for state in states), *table.sinks.unreadable])
    for key, error in table.sinks.unreadable.items():
        if key not in declared and key not in table.specs.unreadable:
            raise DeployFailed(f"{Ref.parse(key).title} cannot be finalized. {error}")
    return [
        state
        for state in states
        if state.sink not in table.specs.unreadable
        if state.sink not in declared or declared[state.sink].aws_id != state.aws_id
    ]


def _await_finalizing(context: Context, wait: Wait, of_all: bool) -> list[str]:
    """Waits until the removed sinks are finalized, and returns the updaters that it gave up on.

    An updater needs no IAM rights, and a destroy may have deleted the route to it for good.
    """
    patience = context.clock() + _UPDATER_PATIENCE
    while waiting := [each for each in _unfinalized(context) if of_all or not each.applied]:
        on_aws = [each for each in waiting if not in_vpc(each.sink)]
        if not on_aws and context.clock() > patience:
            break
        context.queues.enqueue_sync((state.sink for state in waiting), context.clock())
        if not wait():
            stuck = (on_aws or waiting)[0]
            why = " ".join(each.message for each in stuck.conditions if not each.holds).strip()
            raise DeployFailed(f"{stuck.title} was removed, and cannot be let go. {why}")
    return [each.sink for each in waiting]


def empty_service(context: Context, service_id: str, everyone: bool, wait: Wait) -> None:
    """Deregisters a service's instances, because Cloud Map deletes only an empty service.

    Instances that others registered are deregistered only if `everyone` is true.
    """
    specs = context.table.tolerant().specs
    if any(each.aws_id == service_id for each in specs.of_kind("Service")):
        return  # It has been adopted, and is still in use.
    asked, trouble = set[str](), ""
    while True:
        try:
            left = [
                key
                for key, instance in cloudmap.list_instances(context.aws, service_id).items()
                if everyone or OWNER_ATTRIBUTE in instance.attributes
            ]
            if not left:
                return
            # Deregistering is asynchronous and may fail later, so it is repeated for any left.
            if asked.issuperset(left):
                asked.clear()
                left = []
            for instance in (each for each in left if each not in asked):
                asked.add(instance)
                cloudmap.deregister(context.aws, service_id, instance)
        except AWS_ERRORS as raised:
            error = SinkError.of(raised)
            if error.gone:
                return
            if error.denied:
                raise DeployFailed(f"{service_id} cannot be emptied. {error}") from raised
            trouble = str(error)
        if not wait():
            raise DeployFailed(f"{service_id} still has instances. Try again. {trouble}")
