"""Finds the changes to a sink's traffic that deserve a notification, and composes its text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pulsemap.health.requirements import REQUIRES
from pulsemap.model.base import count, printable
from pulsemap.model.kinds.workload import WorkloadSpec
from pulsemap.model.records.declared import ENDING
from pulsemap.model.records.outbox import Move, MoveType, News
from pulsemap.model.records.scaling import REPLACED, SPARED
from pulsemap.model.records.sink_state import (
    DRAINED,
    NOT_IN_THE_SINK,
    TWO_PRIMARIES,
    UNDER_FLOOR,
    Change,
    MemberStatus,
    SinkState,
    Traffic,
)
from pulsemap.model.resource import Ref

_WINDOW = 300  # Seconds in which at most two messages are sent.
_QUIET = 55  # Seconds without news after which an incident has stopped spreading.
_NAMED, _LONGEST_WHY, _LONGEST_ALERT = 8, 200, 1500
_ALERTS = {
    TWO_PRIMARIES: ("sink", "with two primaries"),
    UNDER_FLOOR: ("sink", "under the floor"),
    REPLACED: ("instance", "replaced"),
    SPARED: ("failing instance", "not replaced"),
    "Blind": ("sink", "with members that nothing returns"),
    "SelectsNothing": ("selector", "with no match"),
    "NeverPassed": ("check", "with no pass yet"),
    "BadAssertion": ("check", "with a JSON assertion that cannot work"),
}
_WORDS = {"left": "left", "held": "held in", "returned": "returned to"}
# Chat services read these as links or mentions, even in code, so look-alikes replace them.
_HARMLESS = str.maketrans("<>@&`", "\u2039\u203a\uff20\uff06\u02cb")


def news_of(before: SinkState, after: SinkState, made: Iterable[Change], now: float) -> News | None:
    """Returns a sync's moves, except first joins and healthy members that a rollout removed."""
    old, new = ({each.workload: each for each in state.members} for state in (before, after))
    served = {each.workload for each in before.last_applied if each.served}
    reasons = {each.workload: each.why for each in made if not each.action.adds}
    moves: list[Move] = []
    for name in sorted(old.keys() | new.keys()):
        why = new[name].why if name in new else reasons.get(name, "")
        was = old[name].traffic if name in old else Traffic.OUT
        if what := _move(was, new.get(name), name in served and name in old, why):
            why = why[:_LONGEST_WHY] if len(moves) < 100 else ""  # It keeps the item small.
            moves.append(Move(workload=name, what=what, why=why))
    serving = sum(each.traffic in (Traffic.IN, Traffic.HELD) for each in after.members)
    counts = {"serving": serving, "members": len(after.members)}
    return News(subject=after.sink, at=now, moves=tuple(moves), **counts) if moves else None


def _move(was: Traffic, new: MemberStatus | None, served: bool, why: str) -> MoveType | None:
    is_ = new.traffic if new else None
    if is_ is None:
        return "left" if was is Traffic.HELD or why.startswith(REQUIRES) else None
    if is_ is Traffic.HELD:
        return "held" if was is not Traffic.HELD else None
    if is_ is Traffic.OUT:
        is_ending = why.startswith(tuple(each.description for each in ENDING))
        is_a_rollout = is_ending or why in (DRAINED, NOT_IN_THE_SINK)
        return "left" if was in (Traffic.IN, Traffic.HELD) and not is_a_rollout else None
    is_back = is_ is Traffic.IN and was is not Traffic.IN
    return "returned" if is_back and (served or was is Traffic.HELD) else None


def is_due(sent: Sequence[float], newest: float, now: float) -> bool:
    """Returns whether to send. Within _WINDOW of a message, only one more goes, after _QUIET."""
    recent = [each for each in sent if 0 <= now - each < _WINDOW]
    return not recent or (len(recent) == 1 and now - newest >= _QUIET)


@dataclass(frozen=True)
class Message:
    title: str  # It holds nothing but numbers and pulsemap's own words.
    lines: list[str]  # Text from users and targets is escaped, and put between backticks.


def workloads_in(news: Iterable[News]) -> set[str]:
    return {str(_ref(each, move)) for each in news for move in each.moves}


def compose(news: Sequence[News], specs: Mapping[Ref, WorkloadSpec]) -> Message:
    """Composes a message from news, oldest first. Only a member's last move in a sink counts."""
    last = {(each.subject, _ref(each, move)): move for each in news for move in each.moves}
    headlines, lines = _alerts(news)
    for what, words in _WORDS.items():
        if not (moves := {key: move for key, move in last.items() if move.what == what}):
            continue
        whys = {ref: "" for _, ref in moves} | {r: m.why for (_, r), m in moves.items() if m.why}
        sinks = count(len({sink for sink, _ in moves}), "sink")
        headlines.append(f"{count(len(whys), 'workload')} {words} {sinks}")
        heading = headlines[-1] + "".join(_shared([specs.get(ref) for ref in whys]))
        lines += _list(heading, [_entry(ref.short_name, why) for ref, why in sorted(whys.items())])
    states = {item.subject: item for item in news if item.moves}.values()
    if worst := sorted(states, key=lambda item: (item.serving / (item.members or 1), item.subject)):
        counts = [f"{_code(Ref.parse(e.subject).title)}: {e.serving} of {e.members}" for e in worst]
        lines += _list("In traffic now", counts)
    obstacles = {item.subject: item.remark for item in news if not item.alert}
    if remarks := [_entry(subject, remark) for subject, remark in obstacles.items() if remark]:
        headlines.append("planned maintenance has not started")
        lines += _list("Planned maintenance has not started", remarks)
    return Message(", ".join(headlines), lines)


def _alerts(news: Sequence[News]) -> tuple[list[str], list[str]]:
    """Returns the headlines and the lines for the false conditions that have begun or ended."""
    last = {each.subject: each for each in news if each.alert}.values()
    headlines, lines = [], []
    for reason, (noun, words) in _ALERTS.items():
        if begun := [each for each in last if each.alert == reason and each.remark]:
            headlines.append(f"{count(len(begun), noun)} {words}")
            entries = [_entry(Ref.parse(e.subject).title, e.remark, _LONGEST_ALERT) for e in begun]
            lines += _list(headlines[-1], entries)
    if ended := [_code(Ref.parse(each.subject).title) for each in last if not each.remark]:
        headlines.append(f"{count(len(ended), 'problem')} ended")
        lines += _list(f"{headlines[-1]}, with", ended)
    return headlines, lines


def _ref(news: News, move: Move) -> Ref:
    return Ref("Workload", Ref.parse(news.subject).namespace, move.workload)


def _shared(specs: Sequence[WorkloadSpec | None]) -> Iterator[str]:
    for field, words in ("zone", "in the zone"), ("node", "on the node"):
        ((value, number),) = Counter(getattr(each, field, None) for each in specs).most_common(1)
        if value and number >= max(2, 0.8 * len(specs)):
            yield f", {'all' if number == len(specs) else number} {words} {_code(value)}"


def _entry(name: str, why: str, longest: int = _LONGEST_WHY) -> str:
    return f"{_code(name)}: {_code(why, longest)}" if why else _code(name)


def _list(heading: str, entries: Sequence[str]) -> list[str]:
    more = [f"and {len(entries) - _NAMED} more"] if entries[_NAMED:] else []
    return [f"{heading}:", *(f"- {entry}" for entry in (*entries[:_NAMED], *more))]


def _code(text: str, longest: int = _LONGEST_WHY) -> str:
    return f"`{printable(text)[:longest].translate(_HARMLESS)}`"
