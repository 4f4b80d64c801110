"""Compares a source's listing with the Discovery's workloads, and plans edits. It only reads.

A workload is deleted here only if AWS says that its server has ended. A changed tag, or a listing
that lags, is likelier than a fleet that vanished. So a workload that is merely missing is marked
as unmatched, and `lifecycle` deletes it once its sinks have let it go.
"""

from collections.abc import Collection
from dataclasses import dataclass

from pulsemap.context import Context
from pulsemap.model.kinds.sink import Mode, Sink
from pulsemap.model.records.declared import Stage
from pulsemap.model.records.discovery import DiscoveryState
from pulsemap.model.records.sink_state import Traffic
from pulsemap.model.resource import Ref
from pulsemap.sources.base import Source
from pulsemap.sources.owned import Edit, Owned
from pulsemap.store.pages import naming

CONFIRMATION = 50  # Seconds for which listings must miss a workload: less than between two sweeps.


@dataclass(frozen=True)
class Comparison:
    owned: Owned
    edits: list[Edit]  # Deletions come first, as they are the most urgent.
    reasons: dict[str, str]  # For each workload that is deleted or unmatched, why.
    missing: dict[str, float]
    distrusted: int  # How many workloads stay because the listing is empty, and confirms nothing.


def compare(context: Context, source: Source, state: DiscoveryState) -> Comparison:
    """Lists the source. It raises one of SOURCE_ERRORS unless it has seen all that it needs."""

    def stage_of(id_: str, listed: Stage | None) -> Stage | None:
        return Stage.STOPPING if id_ in state.warned else listed

    found = [each._replace(stage=stage_of(each.member.id, each.stage)) for each in source.list()]
    now = context.clock()
    owned = Owned(context, source.discovery.ref, state.members)
    changes, keys = owned.edits(found), {each.member.key for each in found}
    rows = {row.value.resource.name: row for row in owned.rows}
    members = {name: row.value.member for name, row in rows.items() if row.value.member}
    absent = {name: each for name, each in members.items() if each.key not in keys}

    ended = source.ended(absent.values()) if absent else {}
    endings = {name: ended[each.key] for name, each in absent.items() if each.key in ended}
    reasons = {name: each.why for name, each in endings.items()}
    # A gated sink leaves a deleted workload's member where it is, so it must take that out first.
    gated = _in_gated_sinks(context, [rows[n].value.key for n, e in endings.items() if e.is_final])
    unseen = {n: e.id for n, e in absent.items() if e.id in source.unseen and n not in endings}
    stages = {name: stage_of(id_, source.unseen[id_]) for name, id_ in unseen.items()}
    stages |= dict.fromkeys(sorted(gated), Stage.STOPPING)
    staged = (Edit(rows[name], rows[name].value.enter(each, now)) for name, each in stages.items())
    edits = [Edit(rows[name], None) for name in endings if name not in gated]
    edits += [*(each for each in staged if each.old and each.new is not each.old.value), *changes]
    missing = [name for name in absent if name not in endings and name not in unseen]
    if not found:
        return Comparison(owned, edits, reasons, {}, len(missing))
    since = {name: min(state.missing.get(name, now), now) for name in missing}
    for name in sorted(missing):
        if now - since[name] >= CONFIRMATION and not rows[name].value.unmatched:
            edits.append(Edit(rows[name], rows[name].value.unmatch(now)))
            reasons[name] = "it is no longer found"
    return Comparison(owned, edits, reasons, since, 0)


def _in_gated_sinks(context: Context, keys: Collection[str]) -> set[str]:
    """Returns the names of those of these workloads to which a gated sink sends traffic."""
    table, names = context.table.tolerant(), {Ref.parse(key).name for key in keys}
    sinks = (each.resource for each in table.specs.in_force(table.sinks_of(keys)).values())
    gated = (e for e in sinks if isinstance(e, Sink) and e.spec.effective_mode is Mode.GATE)
    rows = (table.sinks.part(str(sink.ref), naming(names)) for sink in gated)
    members = (member for row in rows if row for member in row.value.members)
    return names & {each.workload for each in members if each.traffic is not Traffic.OUT}
