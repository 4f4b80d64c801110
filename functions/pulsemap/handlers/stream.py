"""Called by the table's stream when health or an override changes. It requests the syncs.

After an error the whole batch comes again. A transition may then be published twice.
"""

from dataclasses import dataclass, field
from functools import partial

from pulsemap.handlers.runtime import Event, Runtime, TimeLeft, entry_point
from pulsemap.history import events
from pulsemap.history.recorder import record
from pulsemap.history.uptime.recorder import save_spans
from pulsemap.history.uptime.spans import ended
from pulsemap.messaging.bus import publish
from pulsemap.model.records import history, outbox
from pulsemap.model.records.declared import Declared, Reaped
from pulsemap.model.records.override import Override
from pulsemap.model.records.rounds import ProbedStatus
from pulsemap.model.records.uptime import Span
from pulsemap.overrides.recheck import recheck_members
from pulsemap.reconcile.triggers import enqueue_syncs_for, probed_owners, pushed_owners
from pulsemap.rounds.extra import Asked, ask_zones, newly_asked
from pulsemap.store.items import Images, Unreadable, decode_image, writes_in
from pulsemap.wiring import Part


@dataclass
class _Changes:
    """The work that a batch of stream records calls for."""

    owners: set[str] = field(default_factory=set)  # The owners whose sinks need a sync.
    happened: list[history.Event] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)  # Those that have ended.
    asked: set[Asked] = field(default_factory=set)
    maintenance_ended: bool = False

    def take(self, part: str, key: str, images: Images, now: float) -> None:
        """`now` is when the item was written."""
        if part == Part.STATUS:
            old, new = (decode_image(ProbedStatus, image) for image in images)
            self.owners |= probed_owners(old, new)
            self.asked |= newly_asked(old, new)
            self.happened += events.of_probe(old, new)
            self.spans += ended(old, new, now)
        elif part == Part.PUSHED:
            before, after = (decode_image(Declared, image) for image in images)
            self.owners |= pushed_owners(before, after)
            self.happened += events.of_push(before, after, now)
            self.spans += ended(before, after, now)
        elif part == Part.REAPED:
            was_reaped, reaped = (decode_image(Reaped, image) for image in images)
            self.happened += events.of_reaping(reaped)
            self.spans += ended(was_reaped, reaped, now)
        elif part == Part.OVERRIDE:
            self.owners.add(key)
            replaced, override = (decode_image(Override, image) for image in images)
            self.spans += ended(replaced, override, now)
        elif part == Part.RECHECK:
            self.owners.add(key)
            self.maintenance_ended |= bool(images[1])


def handle(event: Event, runtime: Runtime, time_left: TimeLeft) -> Event:
    context, changes = runtime.context, _Changes()
    for write in writes_in(event):
        try:
            changes.take(write.part, write.key, write.images, write.at or context.clock())
        except Unreadable:  # It would block every record behind it. The sweep covers its sinks.
            runtime.logger.exception("stream record skipped")

    # Syncs are the most urgent, so they go first. History is recorded even if a round is not sent.
    sinks = enqueue_syncs_for(context, changes.owners)
    try:
        ask_zones(context, changes.asked)
        if changes.maintenance_ended:
            recheck_members(context, sinks)
    finally:
        save_spans(context, changes.spans)
        record(context, changes.happened, partial(_publish, runtime))
    return {"nudged": sorted(sinks)}


def _publish(runtime: Runtime, transitions: list[history.Event]) -> None:
    context = runtime.context
    # The sweep sends these again. Trying the batch again would hold up the changes behind it.
    if refused := publish(context.aws, context.settings.stack, transitions):
        runtime.logger.warning("transitions not published", extra={"events": len(refused)})
        until = context.clock() + outbox.KEPT
        context.table.unsent.set_all(
            {e.id: (outbox.Unsent(event=e), until) for e in refused}.values()
        )


handler = entry_point(handle)
