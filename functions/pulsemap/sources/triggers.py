"""Asks for the listings of Discoveries."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pulsemap.context import Context
from pulsemap.messaging.queues import SpotWarning, Wave
from pulsemap.model.kinds.discovery import SPOT_WARNING, Discovery


def enqueue_every_listing(context: Context) -> None:
    """Includes the Discoveries that were removed, and whose workloads are still to be deleted."""
    keys = {*context.table.specs.list_keys("Discovery/"), *context.table.discoveries.list_keys()}
    context.queues.enqueue_sync(keys, context.clock())


def enqueue_listings_for(context: Context, event: Mapping[str, Any]) -> list[str]:
    """Requests the listings that one of AWS's events may change. Events may be late or lost.

    Each has its turn within seconds, by when AWS's listings have caught up with the event. If a
    server is ending or a hook is waiting, there is a listing at once as well.
    """
    table, detail = context.table.tolerant(), event.get("detail", {})
    stored = (each.resource for each in table.specs.values("Discovery/"))
    specs = {str(each.ref): each.spec for each in stored if isinstance(each, Discovery)}
    keys = [key for key, spec in specs.items() if spec.source.is_affected_by(event)]
    is_urgent = "LifecycleTransition" in detail or detail.get("desiredStatus") == "STOPPED"
    if (instance := detail.get("instance-id")) and detail.get("state") != "running":
        of_instances = [key for key, spec in specs.items() if spec.ec2 or spec.auto_scaling]
        states = (row.value for row in table.discoveries.among(of_instances).values())
        keys = [each.key for each in states if each.members is None or instance in each.members]
        is_urgent = True
    if is_urgent:
        context.queues.send_now(Wave(sinks=tuple(keys)), _warning_in(event))
    context.queues.enqueue_sync(keys, context.clock(), merged=True)
    return keys


def _warning_in(event: Mapping[str, Any]) -> SpotWarning | None:
    if event.get("detail-type") != SPOT_WARNING:
        return None
    at = datetime.fromisoformat(event["time"]).timestamp()
    return SpotWarning(instance=event["detail"]["instance-id"], at=at)
