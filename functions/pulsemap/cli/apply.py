"""The `apply` command, which writes manifests to a stack or previews their effect."""

import json as json_
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from typer import Option

from pulsemap.cli import options, output
from pulsemap.cli.connect import Connection, connect
from pulsemap.cli.options import DEFAULT_STACK, Files, Into, Json, Patience, StackName
from pulsemap.cli.wait import wait_for_applied
from pulsemap.inventory.catalog import Catalog
from pulsemap.inventory.validation import beyond_apply, still_required
from pulsemap.local import provision
from pulsemap.manifests.load import Manifests
from pulsemap.model.base import Path
from pulsemap.model.explain import dotted
from pulsemap.model.kinds.registry import KINDS, AnyResource
from pulsemap.model.kinds.sink import AwsResource
from pulsemap.model.records.declared import APPLY
from pulsemap.model.resource import Ref, Step
from pulsemap.reports.preview import preview

_PROGRESS = 250  # Resources between two reports of progress.


def apply(
    files: Files,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the differences and the traffic they would move.")
    ] = False,
    wait: Annotated[bool, Option("--wait", help="Return once the workloads serve.")] = False,
    timeout: Patience = "10m",
    namespace: Into = "default",
    stack: StackName = DEFAULT_STACK,
    json: Json = False,
) -> None:
    """Create or update resources from manifests.

    It writes workloads, checks, statuses and the settings of sinks.
    """
    patience = options.duration("--timeout", timeout)
    if dry_run and wait:
        raise options.BadUsage("a dry run leaves nothing to wait for.")
    manifests = Manifests(namespace)
    manifests.read(files)
    manifests.resolve()
    if not manifests.parsed:
        manifests.verify(existing=None)

    connection = connect(stack)
    catalog = Catalog(connection.context, connection.who)
    existing, resources = catalog.resources, manifests.resources
    for resource in resources:
        if isinstance(resource, AwsResource) and resource.ref in catalog.unreadable:
            cause = catalog.unreadable[resource.ref]
            raise options.Failed(f"only a deploy can replace {resource.ref.title}. {cause}")
    refused = beyond_apply(resources, existing, can_create=connection.embedded)
    after = existing | {each.ref: each for each in resources}
    also = [*refused, *still_required(existing, after), *catalog.conflicts(resources, {}, APPLY)]
    manifests.verify(existing.values(), connection.region, also=also)
    options.report(manifests)

    if dry_run:
        _dry_run(connection, catalog, resources, json)
        return
    _write(connection, catalog, resources, json)
    if wait:
        wait_for_applied(connection, [each.ref for each in resources], patience)


def _write(
    connection: Connection, catalog: Catalog, resources: Sequence[AnyResource], json: bool
) -> None:
    ids = catalog.aws_ids
    if connection.embedded:
        ids = provision.create_resources(connection.context.aws, resources, ids)
    steps: list[Step] = []
    try:
        for step in catalog.put(resources, ids, APPLY):
            steps.append(step)
            if len(steps) % _PROGRESS == 0:
                output.warn(f"{len(steps)} of {len(resources)} written")
    except BaseException:
        output.warn(
            f"stopped after {len(steps)} of {len(resources)}. An apply takes effect as a whole or "
            "not at all, and it is safe to run it again."
        )
        raise
    steps.sort(key=lambda step: (step.verb == "deleted", list(KINDS).index(step.ref.kind)))
    connection.report(steps, json)


def _dry_run(
    connection: Connection, catalog: Catalog, resources: Sequence[AnyResource], json: bool
) -> None:
    stored = catalog.declared, catalog.foresee(resources)
    before, after = ({ref: e for ref, e in each.items() if not e.withdrawn} for each in stored)
    results: dict[Ref, dict[str, Any]] = {}
    for ref in (*(each.ref for each in resources), *sorted(before.keys() - after.keys())):
        old = before[ref].resource.document() if ref in before else None
        new = after[ref].resource.document() if ref in after else None
        verb: Any = "unchanged" if before.get(ref) == after.get(ref) else "configured"
        verb = "created" if old is None else "deleted" if new is None else verb
        differences = list(_differences(old, new)) if old and new else []
        results[ref] = {**Step(ref, verb).document, "differences": differences}
    moves = list(preview(connection.context, *stored))

    if json:
        traffic = [{**vars(each), "sink": str(each.sink)} for each in moves]
        output.print_json({"resources": [*results.values()], "traffic": traffic})
        return
    for ref, result in results.items():
        output.say(f"{ref.title} {result['result']} (dry run)")
        for change in result["differences"]:
            output.say(f"  {change['field']}: {_shown(change['old'])} -> {_shown(change['new'])}")
    output.say()
    if moves:
        rows = ((each.sink.title, each.action, each.workload, each.why) for each in moves)
        output.table(("SINK", "WOULD", "WORKLOAD", "WHY"), rows)
    else:
        output.say("No traffic would move.")


def _differences(old: Any, new: Any, at: Path = ()) -> Iterator[dict[str, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), (*at, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(*pair, (*at, index))
    elif old != new:
        yield {"field": dotted(at), "old": _masked(old, at), "new": _masked(new, at)}


def _masked(value: Any, at: Path) -> Any:
    """Hides header values and URL queries, which may hold keys: dry runs end up in CI logs."""
    if isinstance(value, dict):
        return {key: _masked(each, (*at, key)) for key, each in value.items()}
    if isinstance(value, list):
        return [_masked(each, at) for each in value]
    if isinstance(value, str) and at[-2:-1] == ("header",):
        return "..."
    return re.sub(r"\?.*", "?...", value) if isinstance(value, str) and at[-1] == "url" else value


def _shown(value: object) -> str:
    return "(none)" if value is None else json_.dumps(value, ensure_ascii=False)
