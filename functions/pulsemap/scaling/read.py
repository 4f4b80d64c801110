"""Reads the health of a group's instances, and their places in sinks."""

from collections.abc import Iterable

from pulsemap.context import Context
from pulsemap.health.read import overrides_of, read_health
from pulsemap.index.inputs import read_named
from pulsemap.lifecycle.sinks import Places
from pulsemap.model.records.declared import Declared
from pulsemap.model.records.override import EVERY_SINK
from pulsemap.scaling.instances import Group, Server


def read_servers(
    context: Context, group: Group, workloads: Iterable[Declared]
) -> tuple[dict[str, Server], bool]:
    """Returns the servers by their instances' ids, and whether the whole stack may be frozen."""
    table = context.table.tolerant()
    ids = {e.key: e.member.id for e in workloads if e.member and e.member.id in group.instances}
    sinks = table.sinks_of(ids)
    index, overrides = read_named(context, table, ids, also=sinks).index, overrides_of(context)
    found = [each for each in index.workloads if str(each.workload.ref) in ids]
    reader = Places(context, index, overrides, among=sinks)
    places = {each.workload.ref: reader.of(each.workload.ref) for each in found}
    health, servers = read_health(context, found, overrides), {}  # It is no older than the places.
    for each in found:
        ref = each.workload.ref
        id_, declared = ids[str(ref)], index.declared[str(ref)]
        servers[id_] = Server(group.instances[id_], declared, health.assess(each), places[ref])
    return servers, EVERY_SINK in overrides.in_force or EVERY_SINK in overrides.unreadable
