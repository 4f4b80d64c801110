"""Publishes AWS's own events on moto's default bus."""

import json
from datetime import UTC, datetime
from typing import Any

from moto.ec2.models.instances import InstanceBackend
from moto.events.models import events_backends

from pulsemap.local.isolation import ACCOUNT, REGION
from pulsemap.local.patching import Patch, pace, patches

# The state that EC2 passes through on its way to each. moto skips it.
_BEFORE = {"running": "pending", "stopped": "stopping", "terminated": "shutting-down"}


def announce(service: str, detail_type: str, detail: dict[str, Any]) -> None:
    entry = {
        "Source": f"aws.{service}",
        "DetailType": detail_type,
        "Detail": json.dumps(detail),
        "Time": datetime.fromtimestamp(pace.clock(), UTC),
    }
    events_backends[ACCOUNT][REGION].put_events([entry])


@patches(InstanceBackend, "_send_instance_state_change_notification")
def _announce_state(original: Patch, self: Any, instance: Any) -> None:
    for state in filter(None, [_BEFORE.get(instance.state), instance.state]):
        detail = {"instance-id": instance.id, "state": state}
        announce("ec2", "EC2 Instance State-change Notification", detail)
