"""Asks for the listings of Discoveries."""

from collections.abc import Mapping
from typing import Any

from pulsemap.context import Context
from pulsemap.model.kinds.discovery import Discovery


def enqueue_every_listing(context: Context) -> None:
    """Includes the Discoveries that were removed, and whose workloads are still to be deleted."""
    keys = {*context.table.specs.list_keys("Discovery/"), *context.table.discoveries.list_keys()}
    context.queues.enqueue_sync(keys, context.clock())


def enqueue_listings_for(context: Context, event: Mapping[str, Any]) -> list[str]:
    """Requests the listings that one of AWS's events may change. Events may be late or lost."""
    stored = context.table.tolerant().specs.values("Discovery/")
    keys = [
        each.key
        for each in stored
        if isinstance(each.resource, Discovery) and each.resource.spec.source.is_affected_by(event)
    ]
    context.queues.enqueue_sync(keys, context.clock(), merged=True)
    return keys
