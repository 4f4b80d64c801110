"""Lays out a summary and some tables, in full or cut to fit a screen."""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

from rich.text import Text

from pulsemap.cli import output
from pulsemap.cli.output import Cell

_HINT = "--all shows them"


class Table(NamedTuple):
    noun: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]  # Worst first.
    unlisted: int = 0  # The number of further rows, which are not in `rows`.


def in_full(summary: Sequence[Text], tables: Sequence[Table], footer: Sequence[Text]) -> list[Text]:
    lines = [line for each in summary for line in output.paragraph(each)]
    for table in (each for each in tables if each.rows):
        lines += [Text(), *output.columns(table.header, table.rows)]
        if table.unlisted > 0:
            lines += output.paragraph(f"{table.unlisted} more, none of them worse: {_HINT}.")
    return [*lines, *(line for each in footer for line in (Text(), *output.paragraph(each)))]


def fitted(
    summary: Sequence[Text], tables: Sequence[Table], footer: Sequence[Text], height: int
) -> list[Text]:
    """Cuts each row to one line, and adds a row to each table in turn until the screen is full."""
    remarks = [*map(output.cut, summary[: max(height // 3, 1)])]
    tables, room = [each for each in tables if each.rows], height - len(remarks) - len(footer) - 1
    shown = [0] * len(tables)
    for _, index in zip(range(height * len(tables)), cycle(range(len(tables)))):
        cost = 1 if shown[index] else 3  # A table begins with an empty line and its header.
        if shown[index] < len(tables[index].rows) and cost <= room:
            shown[index], room = shown[index] + 1, room - cost
    lines, omitted = [*remarks], []
    for table, number in zip(tables, shown, strict=True):
        if number:
            lines += [Text(), *output.columns(table.header, table.rows[:number], wraps=False)]
        if (rest := len(table.rows) - number + table.unlisted) > 0:
            omitted.append(output.count(rest, table.noun))
    if rest := len(summary) - len(remarks):
        omitted.append(output.count(rest, "remark"))
    left_out = ", ".join(omitted)
    last = [Text(f"Not shown: {left_out}. {_HINT}.", style="bold")] if left_out else []
    return [*lines, *map(output.cut, (*last, *footer))][:height]
