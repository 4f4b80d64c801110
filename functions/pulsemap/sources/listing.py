"""Compares a source's listing with the Discovery's workloads, and plans edits. It only reads.

A workload is deleted here only if AWS says that its server has ended. A changed tag, or a listing
that lags, is likelier than a fleet that vanished. So a workload that is merely missing is marked
as unmatched, and `lifecycle` deletes it once its sinks have let it go.
"""

from dataclasses import dataclass

from pulsemap.context import Context
from pulsemap.model.records.discovery import DiscoveryState
from pulsemap.sources.base import Source
from pulsemap.sources.owned import Edit, Owned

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
    found, now = source.list(), context.clock()
    owned = Owned(context, source.discovery.ref, state.members)
    changes, keys = owned.edits(found), {each.member.key for each in found}
    rows = {row.value.resource.name: row for row in owned.rows}
    members = {name: row.value.member for name, row in rows.items() if row.value.member}
    absent = {name: each for name, each in members.items() if each.key not in keys}

    ended = source.ended(absent.values()) if absent else {}
    reasons = {name: ended[each.key] for name, each in absent.items() if each.key in ended}
    edits = [Edit(rows[name], None) for name in reasons] + changes
    missing = [name for name in absent if name not in reasons]
    if not found:
        return Comparison(owned, edits, reasons, {}, len(missing))
    since = {name: min(state.missing.get(name, now), now) for name in missing}
    for name in sorted(missing):
        if now - since[name] >= CONFIRMATION and not rows[name].value.unmatched:
            edits.append(Edit(rows[name], rows[name].value.unmatch(now)))
            reasons[name] = "it is no longer found"
    return Comparison(owned, edits, reasons, since, 0)
