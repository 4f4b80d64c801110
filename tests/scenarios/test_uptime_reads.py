"""The uptime of a short time does not pay for the long time before it."""

import json

import pytest

from pulsemap.history.uptime.recorder import save_spans
from pulsemap.model.health import Health
from pulsemap.model.records.uptime import Span
from tests.simulation.fleet import checks, workload

SIZE = 501


@pytest.mark.integration
@pytest.mark.parametrize("past", ["task-{old}", "web-{living}"])
def test_the_last_hour_leaps_over_older_spans(shop, past):
    shop.deploy(checks(interval="5m"), shop.manifest())
    shop.apply(*(workload(f"web-{n}", n, app="web") for n in range(1, SIZE + 1)))
    shop.run(200)
    now, spans = shop.rig.time.now, []
    for old in range(40 * SIZE):
        subject = "Workload/default/" + past.format(old=old, living=old % SIZE + 1)
        times = {"start": now - 86400 - old - 1, "end": now - 86400 - old}
        spans.append(Span(subject=subject, source="a", status=Health.PASSING, **times))
    times = {"start": now - 60, "end": now - 30}
    spans.append(
        Span(subject="Workload/default/web-7", source="a", status=Health.CRITICAL, **times)
    )
    save_spans(shop.rig.context, spans)
    query, read = shop.rig.table.query, []

    def counting(**request):
        reply = query(**request)
        read.extend(each for each in reply["Items"] if each["pk"]["S"] == "uptime")
        return reply

    shop.rig.table.query = counting
    found = json.loads(shop.command("uptime", since="1h", json=True).lines[0])
    assert [each["name"] for each in found["workloads"] if each["outages"]] == ["web-7"]
    assert len(read) < len(spans) / 2
