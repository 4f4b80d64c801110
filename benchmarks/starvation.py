"""Healthy checks beside many that hang, on the real clock, with the queue's limit enforced."""

import json
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import peers
from benchmarks.fleet import fleet
from benchmarks.rig import Rig
from pulsemap import wiring
from pulsemap.handlers import probe
from pulsemap.index.build import index_of
from pulsemap.index.groups import rounds_at_once
from tests.support.documents import parsed

SECONDS, HEALTHY = 60, 20


def named(prefix, *arguments, **check):
    documents = (e for e in fleet(*arguments, **check) if e["kind"] in ("HealthChecks", "Workload"))
    return json.loads(json.dumps([*documents]).replace('"app0', f'"{prefix}0'))


def measure(target, hanging_port, limit):
    documents = [
        *named("slow", 20, 1, hanging_port, interval="30s", timeout="30s"),
        *named("large", 9, 500, hanging_port),
        *named("well", HEALTHY, 5, target.ports["http"]),
    ]
    needed = rounds_at_once(index_of(parsed(*documents)).checks)
    limit = wiring.concurrency(needed, limit)["probe"]
    with Rig(probes=False) as rig, ThreadPoolExecutor(limit) as probers:
        rig.apply(documents)
        cloud, running, offset = rig.cloud, [], rig.cloud.now - time.time()
        waiting = [each for each in cloud.messages["probe"] if json.loads(each[1])["period"]]
        waiting = sorted(each for each in waiting if each[0] <= cloud.now + SECONDS)
        before = target.connections()
        while waiting or running:
            time.sleep(0.02)
            cloud.now = time.time() + offset
            running = [each for each in running if not each.done()]
            due = [
                each for each in waiting[: wiring.FUNCTIONS["probe"].batch] if each[0] <= cloud.now
            ]
            if due and len(running) < limit:
                event = {"Records": [{"messageId": "1", "body": body} for _, body in due]}
                running.append(probers.submit(probe.handle, event, rig.runtime, lambda: 150))
                del waiting[: len(due)]
        rounds = (target.connections() - before - 1) / (HEALTHY * 5)
    print(f"  {limit} probers: the healthy checks had {rounds:g} of {SECONDS // 10} rounds")


def main():
    print("Beside 20 checks that hang for 30 s, and nine rounds of 500 targets that hang")
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))  # All the probers are one process.
    with peers.nginx() as target, socket.create_server(("127.0.0.1", 0)) as hanging:
        for limit in (None, 2):
            measure(target, hanging.getsockname()[1], limit)
