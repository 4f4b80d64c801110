"""Called by its FIFO queue, with a request for a listing or with one of AWS's events."""

from aws_lambda_powertools.utilities.data_classes import SQSEvent, SQSRecord

from pulsemap.handlers.metrics import Metric
from pulsemap.handlers.runtime import Event, Runtime, TimeLeft, batch_failures, entry_point
from pulsemap.messaging.queues import SyncRequest
from pulsemap.model.resource import Ref
from pulsemap.sources.run import Lister
from pulsemap.sources.triggers import enqueue_listings_for


def handle(event: Event, runtime: Runtime, time_left: TimeLeft, in_vpc: bool = False) -> Event:
    if "Records" not in event:  # A person may pass an event directly, as with `sam local invoke`.
        return {"prompted": enqueue_listings_for(runtime.context, event)}
    for record in SQSEvent(event).records:
        try:
            if "detail-type" in record.json_body:
                enqueue_listings_for(runtime.context, record.json_body)
            else:
                _list(record, runtime, time_left, in_vpc)
        except Exception:  # Failing the message would hold up the next, which does the same work.
            runtime.logger.exception("listing failed", extra={"nudge": record.body[:500]})
            runtime.measure({Metric.FAILURES: 1, Metric.OUT_OF_SYNC: 1})
    return batch_failures([])


def _list(record: SQSRecord, runtime: Runtime, time_left: TimeLeft, in_vpc: bool) -> None:
    request = SyncRequest.model_validate_json(record.body)
    context, key = runtime.context, request.key
    asked_at = float(record.attributes.sent_timestamp) / 1000
    lister = Lister(context, key, time_left)
    has_listed = lister.run(in_vpc, asked_at, request.warning)
    # A follow-up asks for no others, because Lambda stops a long chain. Each sweep starts anew.
    if lister.is_waiting and not request.retries:
        context.queues.follow_up(key, context.clock())
    for each in lister.happened:
        fields = {"discovery": key, "workload": Ref.parse(each.subject).name, "action": each.what}
        runtime.logger.info("workload discovered", extra=fields | {"why": each.detail})
    if has_listed and (trouble := lister.state.trouble):
        fields = {"discovery": key, "error": trouble.message}
        runtime.logger.warning("discovery out of sync", extra=fields)
        runtime.measure({Metric.OUT_OF_SYNC: 1})


handler = entry_point(handle)
