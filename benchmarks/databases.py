"""What hanging databases cost a round. Run as `.venv/bin/python -m benchmarks.databases`."""

import asyncio
import resource
import subprocess
import sys
import time
from collections import Counter

from boto3 import Session

import pulsemap.handlers.probe  # noqa: F401  The function's own imports count towards its memory.
from pulsemap.aws import Aws
from pulsemap.model.kinds.checks import HealthCheck
from pulsemap.probes import engine
from pulsemap.probes.account import Account
from pulsemap.probes.addresses import AddressPolicy
from tests.support.servers import LOOPBACK, Servers, reply, target

DATABASES = {"redis": {}, "postgres": {"user": "a"}, "mysql": {"user": "a"}}


async def one_round(hanging: int, web: int, each: int) -> None:
    network = engine.Network(AddressPolicy.parse(LOOPBACK))
    prober, started = engine.Engine(network, Account(Aws, "", time.time)), time.monotonic()
    databases = [
        asyncio.create_task(
            prober.probe(HealthCheck(name="db", **{k: v}), [target(hanging)] * each)
        )
        for k, v in DATABASES.items()
    ]
    verdicts = await prober.probe(HealthCheck(name="web", http={"url": "/"}), [target(web)] * 20)
    took, slowest = time.monotonic() - started, max(each.latency for each in verdicts)
    verdicts += [verdict for task in databases for verdict in await task]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{3 * each} hanging: the HTTP check ends after {took:.2f} s, its slowest probe takes "
        f"{slowest:.3f} s, peak {peak:.0f} MB, {dict(Counter(e.reason.value for e in verdicts))}"
    )


def main() -> None:
    with Servers() as servers:
        ports = servers.tcp(lambda _: servers.closing.wait()), servers.http(reply())
        for each in (0, 34):  # In a process of its own, so that the servers are not counted.
            arguments = map(str, (*ports, each))
            subprocess.run([sys.executable, "-m", "benchmarks.databases", *arguments], check=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        Aws(Session(region_name="us-east-1"), "http://127.0.0.1:1").client(
            "dynamodb"
        )  # It is made, and never called.
        engine.run(one_round(*map(int, sys.argv[1:])))
    else:
        main()
