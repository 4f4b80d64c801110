"""Picks the workloads of a large fleet that `status` should open, by a glance at their statuses."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum

from pulsemap.context import Context
from pulsemap.index import inputs
from pulsemap.index.build import Index
from pulsemap.model.clock import is_stale
from pulsemap.model.health import Health
from pulsemap.model.records.history import Event
from pulsemap.model.records.rounds import owner_ref
from pulsemap.model.records.sink_state import SinkState, Traffic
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


@dataclass(frozen=True)
class Glance:
    reading: Reading
    statuses: int  # How many probed statuses the stack has.
    unopened: int  # How many more workloads are unwell or notable.


def glance(context: Context, namespace: str | None, events: Iterable[Event]) -> Glance:
    """Reads every sink and check, and the workloads that need attention, the worst first."""
    table = context.table.tolerant()
    states = [row.value.revised(last_applied=()) for row in table.sinks.each()]
    rules = {row.value.key: row.value for row in table.specs.rules()}
    statuses, found = 0, defaultdict(set)
    for urgency, owner in _probed(
        table, inputs.index_with(table, rules.values(), ()), context.clock()
    ):
        statuses += 1
        if urgency is not None:
            found[urgency].add(owner)
    for urgency, owner in (*_declared(table), *_placed(states)):
        found[urgency].add(owner)
    for owners in found.values():
        owners |= inputs.workloads_on(table, owners)
    sample = table.specs.first_items(
        f"Workload/{namespace}/" if namespace else "Workload/", _SAMPLE
    )
    found[_Urgency.FINE_NOW] = {each["sk"]["S"] for each in sample}
    found[_Urgency.FINE_NOW] |= {
        e.subject for e in events if e.previous not in (None, Health.PENDING)
    }

    def shown(urgencies: Iterable[_Urgency]) -> list[str]:
        refs = (Ref.parse(key) for urgency in urgencies for key in sorted(found[urgency]))
        owners = (each for each in refs if each.kind in ("Workload", "Node"))
        return [*{str(each): None for each in owners if namespace in (None, each.namespace)}]

    named = inputs.read_named(context, table, shown(_Urgency)[:MOST_OPENED], also=rules)
    unopened = len(shown([_Urgency.UNWELL, _Urgency.NOTABLE])) - MOST_OPENED
    return Glance(reading_of(table, named, states), statuses, max(unopened, 0))


def _probed(table: Table, index: Index, now: float) -> Iterator[tuple[_Urgency | None, str]]:
    periods = {each.check: each.spec.period for each in index.checks}
    beats = (each for each in table.heartbeats.of_all() if each.slot and each.check in periods)
    stale = {each.check for each in beats if is_stale(each.slot, periods[each.check], now)}
    for item in table.statuses.items():
        (check, _, name), text = item["sk"]["S"].rpartition("/"), text_of(item)
        urgency = _by_text(text)
        if '"advisory":true' in text:
            urgency = None
        elif check in stale or '"proberError":' in text:
            urgency = _Urgency.UNWELL
        elif urgency is None and '"zones":' in text:
            urgency = _Urgency.NOTABLE
        yield (
            urgency,
            "" if urgency is None else str(owner_ref(check, name, '"ofNode":true' in text)),
        )


def _declared(table: Table) -> Iterator[tuple[_Urgency, str]]:
    for item in table.pushed.items():
        if (urgency := _by_text(text_of(item))) is not None:
            yield urgency, item["sk"]["S"].rpartition("/")[0]
    yield from ((_Urgency.UNWELL, key) for key in table.reaped.list_keys())
    yield from (
        (_Urgency.NOTABLE, key)
        for key in (*table.overrides.list_keys(), *table.rechecks.list_keys())
    )


def _placed(states: Iterable[SinkState]) -> Iterator[tuple[_Urgency, str]]:
    for state in states:
        for each in state.members:
            if each.health is not Health.PASSING or each.traffic is not Traffic.IN:
                is_unwell = each.health is Health.CRITICAL
                yield (
                    _Urgency.UNWELL if is_unwell else _Urgency.NOTABLE,
                    state.prefix + each.workload,
                )


def _by_text(text: str) -> _Urgency | None:
    """Judges a status by its JSON. An output cannot imitate a field, as its quotes are escaped."""
    if f'"status":"{Health.CRITICAL}"' in text or '"status":' not in text:
        return _Urgency.UNWELL
    return None if f'"status":"{Health.PASSING}"' in text else _Urgency.NOTABLE
