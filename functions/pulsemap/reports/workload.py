"""Builds workloads' documents and statuses for the API, without reading other workloads."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator

from pulsemap.context import Context
from pulsemap.health.read import overrides_of, read_health
from pulsemap.index.inputs import read_named
from pulsemap.inventory.workloads import Unknown, find
from pulsemap.model.duration import timestamp
from pulsemap.model.records.sink_state import MemberStatus
from pulsemap.model.resource import Ref
from pulsemap.reports.statuses import Document, health_status
from pulsemap.store.pages import naming

_MOST_BYTES = 2_000_000  # Of a page. Lambda's reply has 6 MB, and holds this JSON as a string.


def workload_document(context: Context, ref: Ref) -> Document:
    find(context, ref)
    for document in _documents(context, [str(ref)]):
        return document
    raise Unknown(f"{ref.title} has just been removed.")


def page_of_workloads(
    context: Context, after: Ref, limit: int
) -> tuple[list[Document], str | None]:
    """Returns the workloads that follow one in its namespace, and the cursor of the next page."""
    items = context.table.specs.first_items(str(after._replace(name="")), limit + 1, str(after))
    keys = [each["sk"]["S"] for each in items]
    for item in items[:limit]:
        context.table.specs.open(item)  # It raises for a damaged spec, which would look deleted.
    page, size = list[Document](), 0
    for document in _documents(context, keys[:limit]):
        page.append(document)
        if (size := size + len(json.dumps(document))) > _MOST_BYTES:
            return page, document["metadata"]["name"]
    return page, Ref.parse(keys[limit - 1]).name if keys[limit:] else None


def _documents(context: Context, keys: Collection[str]) -> Iterator[Document]:
    table = context.table.tolerant()
    index = read_named(context, table, keys).index
    health = read_health(context, index.workloads, overrides_of(context))
    names = naming(each.workload.name for each in index.workloads)
    places: dict[str, dict[Ref, MemberStatus]] = defaultdict(dict)
    for sink in sorted(table.sinks_of(keys)):
        if row := table.sinks.part(sink, names):
            for member in row.value.members:
                places[member.workload][Ref.parse(sink)] = member
    for indexed in index.workloads:
        declared = index.declared[str(indexed.workload.ref)]
        status = health_status(health.assess(indexed), places[indexed.workload.name])
        status |= {"expiresAt": timestamp(declared.expires_at)} if declared.expires_at else {}
        yield {**declared.resource.document(), "status": status}
