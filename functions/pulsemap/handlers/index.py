"""Called by the table's stream when specs change. It brings the index up to date.

This is a function of its own so that a dead server never waits behind a rebuild.
"""

from pulsemap.handlers.runtime import Event, Runtime, TimeLeft, entry_point
from pulsemap.history.uptime.recorder import begin
from pulsemap.index.update import index_workloads, rebuild
from pulsemap.model.records.declared import Declared
from pulsemap.sources.triggers import enqueue_every_listing
from pulsemap.store.items import Unreadable, decode_image, writes_in
from pulsemap.store.specs import takes_effect_at_once
from pulsemap.wiring import Part


def handle(event: Event, runtime: Runtime, time_left: TimeLeft) -> Event:
    context, writes = runtime.context, [*writes_in(event)]
    changed = {write.key for write in writes if write.part == Part.REAPED}
    earlier: list[Declared] = []
    has_damage = False
    for write in (write for write in writes if write.part == Part.SPEC):
        try:
            old, new = (decode_image(Declared, image) for image in write.images)
        except Unreadable:
            runtime.logger.exception("stream record skipped")
            has_damage = True
            continue
        if takes_effect_at_once(old, new):
            changed.add(write.key)
            earlier += [old] if old else []

    has_rules = any(not key.startswith("Workload/") for key in changed)
    has_applies = any(write.part == Part.APPLY for write in writes)
    rebuilds = has_damage or has_rules or (has_applies and not context.table.index_is_current())
    if rebuilds:
        context.schedules.reconcile(sorted(rebuild(context).index.check_keys))
        enqueue_every_listing(context)
        begin(context)
    elif changed:
        index_workloads(context, changed, earlier)
    return {"rebuilt": rebuilds, "workloads": len(changed)}


handler = entry_point(handle)
