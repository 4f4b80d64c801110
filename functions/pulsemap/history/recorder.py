"""Writes events to the history."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from pulsemap.aws import AWS_ERRORS, side_by_side
from pulsemap.context import Context
from pulsemap.history import events
from pulsemap.history.condense import WINDOW, condense
from pulsemap.history.news import news_of
from pulsemap.model.base import printable
from pulsemap.model.health import Health
from pulsemap.model.records import outbox
from pulsemap.model.records.history import Event, EventType
from pulsemap.model.records.sink_state import Action, Condition, SinkState
from pulsemap.model.resource import Ref, Step
from pulsemap.sinks.base import Outcome
from pulsemap.store.batches import NotRecorded

log = logging.getLogger(__name__)

# The most subjects whose history one call reads. The others' events are stored without merging.
_MOST_CONDENSED = 1000


def record(
    context: Context, happened: Sequence[Event], tell: Callable[[list[Event]], None] | None = None
) -> None:
    """Stores the events, and is safe to repeat. `tell` gets each new transition at least once."""
    history, now = context.table.history, context.clock()
    known: dict[str, dict[str, Event]] = defaultdict(dict)
    subjects = sorted({each.subject for each in happened if _may_recur(each)})[:_MOST_CONDENSED]
    recent = side_by_side(partial(history.read, now - WINDOW), subjects)
    for subject, found in zip(subjects, recent, strict=True):
        known[subject] = {each.id: each for each in found}
    items, news = [], []
    for event in sorted(happened, key=lambda each: each.at):
        if item := condense(known[event.subject].values(), event):
            known[event.subject][item.id] = item
            items.append(item)
            if event.type is EventType.TRANSITION and event.status:
                news.append(event.revised(flapping=item.flapping))
    if tell:
        tell(news)
    history.write(items)


def _may_recur(event: Event) -> bool:
    """Returns False for a new workload's first events, which are too many to read history for."""
    joined = event.what == Action.REGISTER and not event.error
    return not (joined or event.previous is Health.PENDING or event.what == "created")


def record_done(context: Context, happened: Sequence[Event]) -> None:
    """Records work that is already done. It only logs a failure, or the work would look failed."""
    try:
        record(context, happened)
    except (NotRecorded, *AWS_ERRORS) as error:
        log.warning("history not recorded: %s", printable(str(error)))


def announce(context: Context, subject: str, told: str, trouble: Condition | None) -> str:
    """Queues a notification if the reason of `trouble` differs from `told`, the last one announced.

    Returns the reason to pass next time. After a failure that is `told`, so the next call retries.
    """
    if (reason := trouble.reason if trouble else "") == told:
        return told
    remark = trouble.message if trouble else ""
    news = outbox.News(subject=subject, at=context.clock(), remark=remark, alert=reason or told)
    try:
        context.table.news.set_all([(news, news.at + outbox.KEPT)])
    except (NotRecorded, *AWS_ERRORS) as error:
        log.warning("notification not stored: %s", printable(str(error)))
        return told
    return reason


def record_steps(context: Context, steps: Iterable[Step], by: str) -> None:
    """Records the steps of a change, except pushes, which the stream records."""
    now = context.clock()
    done = (s for s in steps if s.verb != "unchanged" and not s.ref.is_push)
    record_done(context, [events.action(step.ref, step.verb, now, by) for step in done])


def record_sync(
    context: Context,
    sink: str,
    states: tuple[SinkState | None, SinkState | None],
    outcomes: Sequence[Outcome],
) -> None:
    (before, after), now = states, context.clock()
    holds = events.of_holds(before, after, now) if after else ()
    made = (each.change for each in outcomes if not each.error)
    if before and after and (news := news_of(before, after, made, now)):
        context.table.news.set_all([(news, now + outbox.KEPT)])
    record(context, [*holds, *_calls(sink, outcomes, now)])


def _calls(sink: str, outcomes: Iterable[Outcome], now: float) -> Iterator[Event]:
    for outcome in outcomes:
        change = outcome.change
        yield Event(
            subject=str(Ref("Workload", Ref.parse(sink).namespace, change.workload)),
            at=now,
            type=EventType.CALL,
            source=sink,
            what=change.action,
            detail=change.why,
            request_id=outcome.request_id,
            error=str(outcome.error) if outcome.error else None,
        )
