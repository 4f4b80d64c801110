"""Reads the health of a group's instances, and their places in sinks."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from pulsemap.context import Context
from pulsemap.health.overrides import Overrides
from pulsemap.health.read import read_health
from pulsemap.index.inputs import read_named
from pulsemap.inventory.expand import names_of_discovered
from pulsemap.lifecycle.sinks import Places
from pulsemap.model.kinds.discovery import Discovery
from pulsemap.model.records.declared import Declared
from pulsemap.model.resource import Ref
from pulsemap.scaling.instances import Group, Server


def read_servers(
    context: Context, group: Group, workloads: Iterable[Declared], overrides: Overrides
) -> dict[str, Server]:
    """Returns the servers by their instances' ids. Those that wait or fail have their twins."""
    keys = {each.key for each in workloads}
    servers = {each.instance.id: each for each in _read(context, group, keys, overrides)}
    notable = [k for k, e in servers.items() if e.instance.is_waiting or not e.health.health.serves]
    twins = defaultdict(list)
    if notable and (others := {*_keys_of_twins(context, group, notable)} - keys):
        for each in _read(context, group, others, overrides):
            twins[each.instance.id].append(each)
    return {id_: replace(each, twins=twins[id_]) for id_, each in servers.items()}


def _read(
    context: Context, group: Group, keys: Collection[str], overrides: Overrides
) -> Iterator[Server]:
    table = context.table.tolerant()
    sinks = table.sinks_of(keys)
    index = read_named(context, table, keys, also=sinks).index
    found = [e for e in index.workloads if e.member and e.member.id in group.instances]
    reader = Places(context, index, overrides, among=sinks)
    places = [reader.of(each.workload.ref) for each in found]
    health = read_health(context, found, overrides)  # It is then no older than the places.
    for each, theirs in zip(found, places, strict=True):
        assert each.member
        declared = index.declared[str(each.workload.ref)]
        yield Server(group.instances[each.member.id], declared, health.assess(each), theirs)


def _keys_of_twins(context: Context, group: Group, ids: Collection[str]) -> Iterator[str]:
    """Yields the keys that any Discovery would give the workloads of these instances."""
    for each in (e.resource for e in context.table.tolerant().specs.of_kind("Discovery")):
        spec = each.spec if isinstance(each, Discovery) else None
        if spec and (spec.ec2 or (spec.auto_scaling and spec.source.subject == group.name)):
            names = (name for id_ in ids for name in names_of_discovered(id_, each.ref))
            yield from (str(Ref("Workload", each.ref.namespace, name)) for name in names)
