"""Renders the fleet as HTML, for the dashboard's widget and for `status --html`."""

from collections import Counter
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from pulsemap.context import Context
from pulsemap.model.base import count, printable
from pulsemap.model.duration import age, timestamp
from pulsemap.model.health import Health
from pulsemap.model.records.sink_state import MemberStatus, Traffic
from pulsemap.model.resource import Ref
from pulsemap.reports import failures
from pulsemap.reports.board import Board, SinkRow
from pulsemap.reports.uptime import Uptimes

DAY = 24 * 3600
# The most of each thing that is shown, which keeps the page small whatever the fleet.
_SINKS, _WORKLOADS, _CHARACTERS = 24, 30, 240
_ALIKE = 4  # The most rows for workloads that fail in the same way.


def render(context: Context, board: Board, theme: str | None = None) -> str:
    """Returns a fragment for CloudWatch if a `theme` is given, and otherwise a whole document."""
    overview, now = board.overview, board.overview.now
    sinks = [*map(board.sink, board.sinks)]
    sinks.sort(key=lambda row: (overview.is_well(row.ref), row.serving / (len(row.members) or 1)))
    del sinks[_SINKS:]
    uptimes, groups = Uptimes(context, overview), failures.groups(board.fleet)
    workloads = _listed(board, groups)
    uptime = uptimes.of([each.ref for each in sinks], now - 30 * DAY, now)
    uptime |= uptimes.of(workloads, now - DAY, now)
    ailing = (ref for ref in board.sources if not overview.is_well(ref))
    notes = [*board.notes, *(f"{ref.title}: {board.source(ref)}" for ref in ailing)]
    notes += (f"{ref.title}: {board.node(ref)}" for ref in board.notable_nodes)
    return _template().render(
        theme=theme,
        stack=context.settings.stack,
        board=board,
        now=now,
        answer=_answer(board),
        traits=[*failures.shared_traits(board.fleet)],
        notes=notes,
        groups=groups,
        sinks=sinks,
        workloads=[*map(board.workload, workloads)],
        uptime=uptime,
    )


def _listed(board: Board, groups: list[failures.Group]) -> list[Ref]:
    """Picks the rows. A large failure gets only a few, so that other failures stay on the page.

    Passing workloads are then left out too, or their rows would make that failure look small.
    """
    repeats = {each.ref for group in groups for each in group.workloads[_ALIKE:]}
    rest = [ref for ref in board.workloads if ref not in repeats]
    if repeats:
        rest = [ref for ref in rest if board.overview.health[ref].health is not Health.PASSING]
    return rest[:_WORKLOADS]


def _answer(board: Board) -> tuple[str, str]:
    """Returns the word for how the fleet is, and the sentence that says it."""
    healths, total = board.healths, count(board.total, "workload")
    if conflicts := len(board.conflicts):
        return (
            "critical",
            f"{count(conflicts, 'sink')} {'has' if conflicts == 1 else 'have'} two primaries",
        )
    if failing := healths[Health.CRITICAL.word]:
        at_least, verb = "At least " if board.unopened else "", "is" if failing == 1 else "are"
        return "critical", f"{at_least}{failing} of {total} {verb} failing"
    if not board.is_well:
        return "warning", "No workload is failing, but something needs attention"
    if not board.workloads:
        return "pending", "There are no workloads yet"
    others = (f"{n} {word}" for word, n in healths.items() if word != Health.PASSING.word)
    if description := ", ".join(others):
        word = "warning" if healths[Health.WARNING.word] else "passing"
        return word, f"No workload is failing: {description}"
    return "passing", f"All {total} are healthy" if board.total > 1 else "The workload is healthy"


def _short(text: str, most: int = _CHARACTERS) -> str:
    text = printable(text)
    return text if len(text) <= most else f"{text[:most]}..."


def _place(member: MemberStatus) -> str:
    """Returns the member's traffic, or "maintenance", so that it does not look like a failure."""
    is_resting = member.traffic is Traffic.OUT and member.health is Health.MAINTENANCE
    return Health.MAINTENANCE.word if is_resting else member.traffic


def _by_place(row: SinkRow) -> dict[str, int]:
    found = Counter(map(_place, row.members))
    order = Traffic.IN, Traffic.HELD, Traffic.JOINING, Health.MAINTENANCE.word, Traffic.OUT
    return {each: found[each] for each in order if found[each]}


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("pulsemap.dashboard"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"short": _short, "age": age, "timestamp": timestamp}
    environment.filters |= {"counted": count, "place": _place, "by_place": _by_place}
    return environment.get_template("page.html")
