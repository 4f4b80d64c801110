"""Picks the workloads of a large fleet that `status` should open, by a glance at their statuses."""

from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum

from pulsemap.context import Context
from pulsemap.index import inputs
from pulsemap.index.build import Index
from pulsemap.model.clock import is_stale
from pulsemap.model.health import Health
from pulsemap.model.records.history import Event
from pulsemap.model.records.rounds import owner_ref
from pulsemap.model.records.sink_state import Traffic
from pulsemap.model.resource import Ref
from pulsemap.reports.reading import Reading, reading_of
from pulsemap.store.items import text_of
from pulsemap.store.table import Table

MOST_OPENED = 5000  # Workloads. In a larger fleet, only those that need attention are opened.
_SAMPLE = 30  # Other workloads, to fill the screen.


class _Urgency(IntEnum):
    UNWELL = 0
    NOTABLE = 1
    FINE_NOW = 2


def glance(
    context: Context, namespace: str | None, events: Iterable[Event]
) -> tuple[Reading, int, int]:
    """Reads every sink and check, and the workloads that need attention, the worst first.

    It also returns the number of probed statuses, and of workloads that it had no room for.
    """
    table = context.table.tolerant()
    states = [row.value.revised(last_applied=()) for row in table.sinks.each()]
    rules = {row.value.key: row.value for row in table.specs.rules()}
    stale = _stale_checks(table, inputs.index_with(table, rules.values(), ()), context.clock())
    statuses, found = 0, defaultdict(set)
    for item in table.statuses.items():
        statuses += 1
        (check, _, name), text = item["sk"]["S"].rpartition("/"), text_of(item)
        if (urgency := _of_probe(text, check in stale)) is not None:
            found[urgency].add(str(owner_ref(check, name, '"ofNode":true' in text)))
    for item in table.pushed.items():
        if (urgency := _by_text(text_of(item))) is not None:
            found[urgency].add(item["sk"]["S"].rpartition("/")[0])
    found[_Urgency.UNWELL].update(table.reaped.list_keys())
    found[_Urgency.NOTABLE].update(table.overrides.list_keys(), table.rechecks.list_keys())
    for state in states:
        for member in state.members:
            if member.health is Health.CRITICAL:
                found[_Urgency.UNWELL].add(state.prefix + member.workload)
            elif member.health is not Health.PASSING or member.traffic is not Traffic.IN:
                found[_Urgency.NOTABLE].add(state.prefix + member.workload)
    for owners in found.values():
        owners |= inputs.workloads_on(table, owners)
    prefix = f"Workload/{namespace}/" if namespace else "Workload/"
    sample = {item["sk"]["S"] for item in table.specs.first_items(prefix, _SAMPLE)}
    changed = {event.subject for event in events if event.previous not in (None, Health.PENDING)}
    found[_Urgency.FINE_NOW] = sample | changed

    def shown(urgencies: Iterable[_Urgency]) -> list[str]:
        refs = (Ref.parse(key) for urgency in urgencies for key in sorted(found[urgency]))
        owners = (ref for ref in refs if ref.kind in ("Workload", "Node"))
        return [*{str(ref): None for ref in owners if namespace in (None, ref.namespace)}]

    named = inputs.read_named(context, table, shown(_Urgency)[:MOST_OPENED], also=rules)
    unopened = len(shown([_Urgency.UNWELL, _Urgency.NOTABLE])) - MOST_OPENED
    return reading_of(table, named, states), statuses, max(unopened, 0)


def _stale_checks(table: Table, index: Index, now: float) -> set[str]:
    periods = {check.check: check.spec.period for check in index.checks}
    beats = (beat for beat in table.heartbeats.of_all() if beat.slot and beat.check in periods)
    return {beat.check for beat in beats if is_stale(beat.slot, periods[beat.check], now)}


def _of_probe(text: str, stale: bool) -> _Urgency | None:
    if '"advisory":true' in text:
        return None
    if stale or '"proberError":' in text:
        return _Urgency.UNWELL
    urgency = _by_text(text)
    return _Urgency.NOTABLE if urgency is None and '"zones":' in text else urgency


def _by_text(text: str) -> _Urgency | None:
    """Judges a status by its JSON. An output cannot imitate a field, as its quotes are escaped."""
    if f'"status":"{Health.CRITICAL}"' in text or '"status":' not in text:
        return _Urgency.UNWELL
    return None if f'"status":"{Health.PASSING}"' in text else _Urgency.NOTABLE
