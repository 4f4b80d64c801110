"""Keeps the stack's hooks on the groups that ask for them, and on no others."""

from collections.abc import Iterator, Mapping

from pulsemap.aws import AWS_ERRORS
from pulsemap.context import Context
from pulsemap.model.kinds.discovery import AutoScalingSource, Discovery, DiscoverySpec
from pulsemap.model.location import Location
from pulsemap.model.records.scaling import GroupState, Hook
from pulsemap.scaling.calls import Hooks, describe_group
from pulsemap.scaling.instances import Group
from pulsemap.scaling.plan import hooks_at, timeouts
from pulsemap.sinks.base import SinkError
from pulsemap.store.partition import Stored, value_of


class GroupRecord:
    """A group's state in the table. Each write is conditional, so a second writer is noticed."""

    def __init__(self, context: Context, group: str, discovery: str) -> None:
        self._partition = context.table.tolerant().scaling
        self._stored: Stored[GroupState] = self._partition.stored(group)
        state = value_of(self._stored) or GroupState(group=group, discovery=discovery)
        self.state = state.revised(discovery=discovery)

    def save(self, **fields: object) -> None:
        self.state = self.state.revised(**fields)
        if self.state != value_of(self._stored):
            self._stored = self._partition.put(self.state, over=self._stored)

    def delete(self) -> None:
        if self._stored:
            self._partition.delete(self._stored)


def steered_groups(context: Context) -> dict[str, AutoScalingSource]:
    """Returns the source of each group that a Discovery acts on, by the key of its state."""
    resources = (each.resource for each in context.table.tolerant().specs.of_kind("Discovery"))
    specs = (each.spec for each in resources if isinstance(each, Discovery))
    return {
        key: e.auto_scaling for e in specs if e.auto_scaling and (key := e.group_key(context.home))
    }


def wanted_hooks(source: AutoScalingSource | None, state: GroupState) -> Mapping[Hook, int]:
    return timeouts(source) if source and not state.is_closed else {}


def set_hooks(
    context: Context, record: GroupRecord, wanted: Mapping[Hook, int], location: Location
) -> None:
    """Makes the group's hooks the wanted ones. The record always has every hook that may exist."""
    aws = context.aws_at(location)
    if not (wanted or (record.state.hooks and describe_group(aws, record.state.name))):
        record.save(hooks=())  # A deleted group has taken its hooks with it.
        return
    hooks = Hooks(aws, context.settings.stack, record.state.name)
    missing, unwanted = hooks.outdated(wanted)
    record.state = record.state.revised(location=location)
    for hook in missing:
        before = record.state.hooks
        record.save(hooks=tuple(sorted({*before, hook})))
        # A deploy that removed the setting before that write has not waited for this hook.
        source = steered_groups(context).get(record.state.key)
        if hook not in wanted_hooks(source, record.state):
            return
        try:
            hooks.put(hook, wanted[hook])
        except AWS_ERRORS as raised:
            if SinkError.of(raised).certain:
                record.save(hooks=before)
            raise
    for hook in unwanted:
        hooks.delete(hook, _waiting_for(hook, describe_group(aws, hooks.group)))
    record.save(hooks=tuple(sorted(wanted)))


def _waiting_for(hook: Hook, group: Group | None) -> Iterator[str]:
    for instance in group.instances.values() if group else ():
        if instance.is_waiting and hook in hooks_at(instance):
            yield instance.id


def release_groups(
    context: Context, discovery: str, spec: DiscoverySpec | None, is_found: bool
) -> bool:
    """Removes the hooks that a Discovery no longer wants, and forgets a group that nothing wants.

    Returns whether it still answers for a group, which may be one that another is to take over.
    """
    states = [e for e in context.table.tolerant().scaling.values() if e.discovery == discovery]
    steered = steered_groups(context) if states else {}
    # Until the group is found in its new account or region, that may be a typo.
    sought = spec.source.subject if spec and spec.steered_group and not is_found else None
    for state in (each for each in states if each.key not in steered and each.name != sought):
        record = GroupRecord(context, state.key, discovery)
        try:
            set_hooks(context, record, {}, state.location)
        except AWS_ERRORS:
            # The role that put the hooks may have been replaced by another in the same place.
            if not spec or spec.place_from(context.home) != state.location.place_from(context.home):
                raise
            set_hooks(context, record, {}, spec.location)
        record.delete()
    return any(each.key in steered for each in states)


def close_groups(context: Context, is_closed: bool) -> None:
    """Makes every group lose its hooks, even one whose Discovery outlives the stack, or not."""
    scaling = context.table.tolerant().scaling
    for state in scaling.values():
        scaling.update(state.key, lambda old: old and old.revised(is_closed=is_closed))


def with_unwanted_hooks(context: Context) -> list[GroupState]:
    states = context.table.tolerant().scaling.values()
    steered = steered_groups(context) if states else {}
    return [e for e in states if {*e.hooks} - wanted_hooks(steered.get(e.group), e).keys()]
