"""The `status` command, which gives a summary, and then shows sinks and workloads, worst first."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated

from rich.text import Text
from typer import Exit, Option

from pulsemap.aws import AWS_ERRORS
from pulsemap.cli import get, output
from pulsemap.cli.connect import Connection, connect
from pulsemap.cli.options import DEFAULT_STACK, Json, Namespace, StackName, one_of
from pulsemap.cli.output import Cell
from pulsemap.cli.screen import Table, fitted, in_full
from pulsemap.model.duration import timestamp
from pulsemap.model.health import Health
from pulsemap.model.resource import Ref
from pulsemap.reports import failures
from pulsemap.reports.board import Board, WorkloadRow
from pulsemap.reports.statuses import Document

_ROWS = 30  # Workloads shown, without --all.
_MARKS = dict(zip(Health, ".!_Xm", strict=True))
_LEGEND = "LAST HOUR: . passing  ! warning  X critical  m maintenance  _ pending"
_PROMPT = 1  # The lines that the shell takes after the output.


def status(
    watch: Annotated[bool, Option("--watch", "-w", help="Stay live, until Ctrl-C.")] = False,
    everything: Annotated[bool, Option("--all", help="Show every row.")] = False,
    html: Annotated[bool, Option("--html", help="Print the dashboard's page.")] = False,
    namespace: Namespace = None,
    stack: StackName = DEFAULT_STACK,
    json: Json = False,
) -> None:
    """Show what is in traffic and why, worst first. Exits 1 if something is unhealthy."""
    one_of({"--watch": watch, "--html": html, "--json": json})
    connection = connect(stack)
    if watch:
        with suppress(KeyboardInterrupt):
            output.live(_frames(connection, namespace, everything))
        return
    board = Board(connection.context, namespace, everything or json)
    if namespace and not board.shown:
        output.warn(f"notice: the namespace {namespace} holds nothing.")
    if json:
        output.print_json(_document(board))
    elif html:
        from pulsemap.dashboard.widget import render  # Only --html needs the template engine.

        sys.stdout.write(render(connection.context, board))
    else:
        height = None if everything else output.height()
        output.show(_lines(board, everything, height and height - _PROMPT))
    if not board.is_well:
        raise Exit(1)


def _frames(
    connection: Connection, namespace: str | None, everything: bool
) -> Iterator[tuple[list[Text], str]]:
    while True:
        started = connection.context.clock()
        try:
            board = Board(connection.context, namespace, everything)
            lines = _lines(board, everything, output.height(), f"  {timestamp(started)}")
            gist = repr(_document(board))  # Unlike the lines, it has no ages that tick.
        except AWS_ERRORS as error:
            lines, gist = output.paragraph(f"error: {error}. Trying again."), str(error)
        yield lines, gist
        # Each refresh reads every status, so a large table is refreshed less often.
        connection.pause(max(2, 2 * (connection.context.clock() - started)))


def _remarks(board: Board) -> list[str]:
    return [*failures.shared_traits(board.fleet), *board.notes]


def _document(board: Board) -> Document:
    def of(*kinds: str) -> list[Document]:
        return [each for kind in kinds for each in board.overview.documents(kind, board.namespace)]

    return {
        "sinks": of(*sorted({ref.kind for ref in board.sinks})),
        "discoveries": of("Discovery"),
        "nodes": of("Node"),
        "plants": of("Plant"),
        "workloads": of("Workload"),
        "remarks": _remarks(board),
    }


def _lines(board: Board, everything: bool, height: int | None, time: str = "") -> list[Text]:
    summary = [output.text(board.tally, Text(time, style="dim"), style="bold")]
    summary += (output.text(f"{each}.", style="bold") for each in _remarks(board))
    rows = [*map(board.workload, board.workloads if everything else board.workloads[:_ROWS])]
    header = ("WORKLOAD", "HEALTH", "FOR", "TRAFFIC", "LAST HOUR", "WHY")
    total = board.total if board.is_whole or not board.namespace else len(board.workloads)
    tables = [*_tables(board), Table("workload", header, [*map(_cells, rows)], total - len(rows))]
    is_marked = any({*each.timeline} - {Health.PASSING, Health.PENDING} for each in rows)
    legend = [Text(_LEGEND, style="dim")] if is_marked else []
    lines = in_full(summary, tables, legend)
    return fitted(summary, tables, legend, height) if height and len(lines) > height else lines


def _cells(row: WorkloadRow) -> Sequence[Cell]:
    health, traffic = output.state(row.health), output.state(row.traffic)
    return row.ref.short_name, health, row.lasting, traffic, _drawn(row.timeline), row.why


def _tables(board: Board) -> Iterator[Table]:
    overview = board.overview

    def sink(ref: Ref) -> Sequence[Cell]:
        row = board.sink(ref)
        serving = f"{row.serving} of {len(row.members)}"
        return ref.title, row.mode, serving, _drawn(row.timeline), row.state

    def source(ref: Ref) -> Sequence[Cell]:
        status = overview.status_of(ref)
        return ref.short_name, status["source"], str(status["workloads"]), board.source(ref)

    def node(ref: Ref) -> Sequence[Cell]:
        return ref.name, output.state(overview.health[ref].word), board.node(ref)

    header: Sequence[str] = ("SINK", "MODE", "IN TRAFFIC", "LAST HOUR", "STATE")
    yield Table("sink", header, [*map(sink, board.sinks)])
    header = ("DISCOVERY", "SOURCE", "WORKLOADS", "STATE")
    yield Table("source", header, [*map(source, board.sources)])
    plants = overview.documents("Plant", board.namespace)
    plants.sort(key=lambda each: -Health(each["status"]["health"]).severity)
    yield Table("plant", *get.tabulated(plants, "PLANT"))
    nodes = (ref for ref in board.notable_nodes if ref.kind == "Node")
    yield Table("node", ("NODE", "HEALTH", "WHY"), [*map(node, nodes)])


def _drawn(cells: list[Health]) -> Text:
    return Text.assemble(*(output.state(each.word, _MARKS[each]) for each in cells))
