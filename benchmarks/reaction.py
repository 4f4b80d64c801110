"""From the deciding probe to the sink's call, on the embedded AWS that `dev` runs."""

import queue
import time
from statistics import median

from pulsemap.local.embedded import embedded_aws
from pulsemap.local.web import WebServer
from tests.support.documents import checks, parsed, sinks, workload
from tests.support.servers import Servers, reply

_WRITES = ("UpdateInstanceCustomHealthStatus", "Register", "Deregister")


def main():
    state, calls, other = {"status": 200}, queue.Queue(), WebServer()

    def answer(request):
        state["probed"].append(time.monotonic())
        return reply(state["status"])

    def note(model, **_):
        if model.name.startswith(_WRITES):
            calls.put(time.monotonic())

    delays, state["probed"] = [], []
    with Servers() as servers, embedded_aws() as local:
        servers.callback(other.stop)
        both = workload("web-1", servers.http(answer)), workload("web-2", other.port)
        local.apply(parsed(checks(interval="1s", failuresBeforeCritical=2), *sinks(), *both))
        for service in ("servicediscovery", "elb", "elbv2"):
            local.context.aws.client(service).meta.events.register("after-call", note)
        with local.running():
            time.sleep(8)
            for status in (500, 200) * 5:
                time.sleep(2.5)
                calls.queue.clear()
                state.update(status=status, probed=[])
                last = max(calls.get(timeout=20) for _ in range(3))
                delays.append(last - state["probed"][1])  # The thresholds are 2.
    print(
        f"From the deciding probe to the last of three sinks' answers, on dev: "
        f"median {median(delays):.2f}s, at most {max(delays):.2f}s"
    )
