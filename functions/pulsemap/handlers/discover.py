"""Called by its FIFO queue to list a Discovery's source, and by AWS's state-change events."""

from aws_lambda_powertools.utilities.data_classes import SQSEvent, SQSRecord

from pulsemap.handlers.metrics import Metric
from pulsemap.handlers.runtime import Event, Runtime, TimeLeft, batch_failures, entry_point
from pulsemap.messaging.queues import SyncRequest
from pulsemap.sources.run import Lister
from pulsemap.sources.triggers import enqueue_listings_for


def handle(event: Event, runtime: Runtime, time_left: TimeLeft, in_vpc: bool = False) -> Event:
    if "Records" not in event:
        return {"prompted": enqueue_listings_for(runtime.context, event)}
    for record in SQSEvent(event).records:
        try:
            _list(record, runtime, time_left, in_vpc)
        except Exception:  # Failing the message would hold up the next, which does the same work.
            runtime.logger.exception("listing failed", extra={"nudge": record.body[:500]})
            runtime.measure({Metric.FAILURES: 1, Metric.OUT_OF_SYNC: 1})
    return batch_failures([])


def _list(record: SQSRecord, runtime: Runtime, time_left: TimeLeft, in_vpc: bool) -> None:
    key = SyncRequest.model_validate_json(record.body).key
    asked_at = float(record.attributes.sent_timestamp) / 1000
    lister = Lister(runtime.context, key, time_left)
    has_listed = lister.run(in_vpc, asked_at)
    for step in (each.step for each in lister.edits):
        fields = {"discovery": key, "workload": step.ref.name, "action": step.verb}
        runtime.logger.info("workload discovered", extra=fields)
    if has_listed and (trouble := lister.state.trouble):
        fields = {"discovery": key, "error": trouble.message}
        runtime.logger.warning("discovery out of sync", extra=fields)
        runtime.measure({Metric.OUT_OF_SYNC: 1})


handler = entry_point(handle)
