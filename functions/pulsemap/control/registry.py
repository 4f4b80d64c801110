"""One workload at a time, at a cost that does not grow with the fleet. It serves the API."""

from pulsemap.control.changes import Step
from pulsemap.control.chronicle import record_steps
from pulsemap.control.declare import API, APPLY, DEPLOY, Catalog
from pulsemap.control.evidence import gather, overrides_of
from pulsemap.control.overview import Document, health_status
from pulsemap.control.push import drop_push, pushes_of
from pulsemap.control.reindex import index_with
from pulsemap.control.stack import Stack
from pulsemap.core.fleet import Fleet
from pulsemap.core.rules import review
from pulsemap.model.base import Invalid
from pulsemap.model.kinds import Declared
from pulsemap.model.resource import Ref
from pulsemap.model.traffic import Routes
from pulsemap.model.workload import Workload


class Unknown(Exception):
    pass


class NotYours(Exception):
    pass


def find(stack: Stack, ref: Ref) -> Declared:
    if declared := stack.table.in_force([str(ref)]).get(str(ref)):
        return declared
    raise Unknown(f"there is no {ref.title}. Register it with PUT.")


def register(stack: Stack, workload: Workload, by: str) -> Step:
    ref = workload.ref
    if reserved := [key for key in workload.metadata.labels if key.startswith("pulsemap/")]:
        raise Invalid(f"the label {reserved[0]} is pulsemap's own", "Use another.", ("labels",))
    catalog = Catalog(stack, by, lambda table: table.around(ref, workload.spec.node))
    for needed in (ref, Ref("Node", "", workload.spec.node or "")):
        if needed in catalog.unreadable:
            raise catalog.unreadable[needed]
    _require_open(catalog.declared.get(ref))
    resources = list((catalog.resources | {ref: workload}).values())
    if (node := workload.spec.node) and node not in Fleet(resources).node_names:
        raise Invalid(f"there is no Node {node}", "Apply it first, or leave out node.")
    for each in review(resources):
        if each.other == ref and not each.notice:
            raise Invalid(f"in {each.ref.title}, {each.cause}", each.mend)
    (step,) = catalog.put([workload], {}, API)
    record_steps(stack, [step], by)
    return step


def deregister(stack: Stack, ref: Ref, by: str) -> None:
    _require_open(find(stack, ref))
    catalog = Catalog(stack, by, lambda table: table.around(ref, None))
    record_steps(stack, list(catalog.remove([ref])), by)


def withdraw(stack: Stack, ref: Ref, check: str) -> None:
    rows = pushes_of(stack, ref, check)
    if not rows:
        raise Unknown(f"{ref.title} has no pushed status {check}.")
    for row in rows:
        drop_push(stack, row.value.key)


def _require_open(declared: Declared | None) -> None:
    if declared and declared.declared_by not in (API, APPLY):
        owner = declared.declared_by
        who = (
            "a deploy declared it" if owner == DEPLOY else f"{Ref.parse(owner).title} discovered it"
        )
        raise NotYours(f"{declared.resource.ref.title} cannot be changed from here: {who}.")


def describe(stack: Stack, ref: Ref) -> Document:
    table, workload = stack.table.tolerant(), find(stack, ref).resource
    assert isinstance(workload, Workload)
    specs = table.snapshot(lambda: table.around(ref, workload.spec.node)).in_force
    subjects = index_with(table, specs, filter(None, [table.reaped.get(str(ref))])).subjects
    if not subjects:
        raise Unknown(f"{ref.title} has just been removed.")
    assessment = gather(stack, subjects, overrides_of(stack)).assess(subjects[0])
    routes = table.routes.get(Routes.bucket_of(str(ref)))
    states = map(table.sinks.get, routes.sinks.get(str(ref), ()) if routes else ())
    places = {
        Ref.parse(state.sink): member
        for state in filter(None, states)
        for member in state.members
        if member.workload == ref.name
    }
    return {**workload.document(), "status": health_status(assessment, places)}
