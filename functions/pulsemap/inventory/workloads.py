"""Reads and changes one workload for the API, at a cost that does not grow with the fleet."""

from functools import partial

from pulsemap.context import Context
from pulsemap.history.recorder import record_steps
from pulsemap.inventory import limits
from pulsemap.inventory.catalog import BY_API, Catalog
from pulsemap.inventory.push import drop_push, pushes_of
from pulsemap.inventory.rules import around
from pulsemap.inventory.validation import review
from pulsemap.model.base import Invalid
from pulsemap.model.fleet import Fleet
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.records.declared import API, APPLY, DEPLOY, Declared
from pulsemap.model.resource import Ref, Step
from pulsemap.store.partition import Row, retrying
from pulsemap.store.table import Table


class Unknown(Exception):
    pass


class NotYours(Exception):
    pass


def find(context: Context, ref: Ref) -> Declared:
    if declared := context.table.specs.in_force([str(ref)]).get(str(ref)):
        return declared
    raise Unknown(f"there is no {ref.title}. Register it with PUT.")


def register(
    context: Context, workload: Workload, by: str, expires_after: float | None = None
) -> Step:
    ref = workload.ref
    if reserved := [key for key in workload.metadata.labels if key.startswith("pulsemap/")]:
        raise Invalid(f"the label {reserved[0]} is pulsemap's own", "Use another.", ("labels",))
    catalog = Catalog(context, by, partial(_around, context, ref, workload))
    for needed in (ref, Ref.node(workload.spec.node)):
        if needed in catalog.unreadable:
            raise catalog.unreadable[needed]
    _require_editable(catalog.declared.get(ref))
    resources = list((catalog.resources | {ref: workload}).values())
    if (node := workload.spec.node) and node not in Fleet(resources).node_names:
        raise Invalid(f"there is no Node {node}", "Apply it first, or leave out node.")
    for violation in review(resources):
        if violation.other == ref and not violation.notice:
            raise Invalid(f"in {violation.ref.title}, {violation.cause}", violation.hint)
    _require_room(context.table, catalog, workload)
    (step,) = catalog.put([workload], {}, BY_API)
    record_steps(context, [step], by)
    expires = expires_after or (ref in catalog.declared and catalog.declared[ref].expires_at)
    if expires and not retrying(partial(_set_expiry, context, ref, expires_after)):
        return register(context, workload, by, expires_after)
    return step


def _set_expiry(context: Context, ref: Ref, after: float | None) -> bool:
    """Returns False if the workload is gone, because its old deadline has just struck."""
    specs, key, now = context.table.specs, str(ref), context.clock()
    if row := specs.editable([key]).get(key):
        deadline = {"expires_at": after and now + after, "repeated_at": after and now}
        specs.put(row.value.revised(**deadline), over=row)
    return bool(row or specs.item(key))


def deregister(context: Context, ref: Ref, by: str) -> None:
    _require_editable(find(context, ref))
    catalog = Catalog(context, by, partial(_around, context, ref, None))
    record_steps(context, list(catalog.remove([ref])), by)


def withdraw(context: Context, ref: Ref, check: str) -> None:
    rows = pushes_of(context, ref, check)
    if not rows:
        raise Unknown(f"{ref.title} has no pushed status {check}.")
    for row in rows:
        drop_push(context, row.value.key)


def _around(context: Context, ref: Ref, new: Workload | None, table: Table) -> list[Row[Declared]]:
    """Reads a workload and its pushes, and all that may check or route to its `new` version."""
    rows = [*table.specs.among([str(ref)]).values()]
    if new:
        rows += around(context, table, [new], [new.spec.node] if new.spec.node else [])
    return [*rows, *table.pushed.rows(f"{ref}/").values()]


def _require_room(table: Table, catalog: Catalog, workload: Workload) -> None:
    """Goes by the index's counts, which lag behind other registrations by a moment."""
    old = catalog.resources.get(workload.ref)
    limits.require_room(table.read_summary(), [workload], [old] if old else [])
    sinks = [each for each in catalog.resources.values() if isinstance(each, Sink)]
    had = Fleet([old] if old else [])
    joined = (sink for sink in sinks if Fleet([workload]).members_of(sink))
    growing = {str(sink.ref): sink for sink in joined if not had.members_of(sink)}
    for row in table.tolerant().memberships.heads([*growing]):
        if row.size >= limits.most_members(sink := growing[row.value.sink]):
            error = limits.too_many_members(sink, row.size + 1)
            raise Invalid(f"in {sink.ref.title}, {error.cause}", error.hint)


def _require_editable(declared: Declared | None) -> None:
    if declared and declared.declared_by not in (API, APPLY):
        owner = declared.declared_by
        deployed = owner == DEPLOY
        who = "a deploy declared it" if deployed else f"{Ref.parse(owner).title} discovered it"
        raise NotYours(f"{declared.resource.ref.title} cannot be changed from here: {who}.")
