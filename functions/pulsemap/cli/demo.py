"""The `demo` command: a group behind a DNS name, a failure, a rollout, and the requests lost."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

import yaml

from pulsemap.cli import output
from pulsemap.cli.narrator import Narrator
from pulsemap.cli.options import Failed
from pulsemap.local.client import Client, record_set
from pulsemap.local.isolation import sealed_environment
from pulsemap.manifests.load import Manifests
from pulsemap.model.kinds.registry import AnyResource

if TYPE_CHECKING:
    from pulsemap.local.embedded import Embedded

# The README's first example. A test keeps the two the same.
EXAMPLE = """\
apiVersion: pulsemap/v1
kind: App
metadata: {name: shop}
spec:
  discovery:
    autoScaling: {groupName: shop, awaitHealthy: 10m, drain: 5m, replaceAfter: 15m}
    ports: {http: 8080}
  healthChecks: [{name: ready, http: {url: /healthz}, interval: 10s}]
  sinks:
    - recordSet: {hostedZoneId: Z0123456789, name: shop.corp.internal}
"""
_GROUP, _ZONE, _NAME, _PORT = "shop", "Z0123456789", "shop.corp.internal", 8080
_SIZE, _RATE, _SPEED = 3, 10, 10  # Instances, requests a second, and seconds a real second.
_PATIENCE = 400  # Seconds for each step.


def demo() -> None:
    """Watch a group lose a server and roll, while a client sends requests.

    It runs the README's example on an embedded AWS.
    """
    output.say("Starting an embedded AWS and three web servers, all on this machine.", style="bold")
    output.say(f"The clock runs up to {_SPEED} times as fast as yours. These are the manifests:")
    output.say()
    for line in EXAMPLE.splitlines():
        output.say(f"  {line}", style="dim")
    with sealed_environment(), ExitStack() as undo:
        from pulsemap.local.embedded import embedded_aws  # moto takes seconds to import.

        clock = _Clock()
        rows = Story(
            undo.enter_context(embedded_aws(clock=clock, log=Narrator(clock))), clock
        ).tell()
    output.say()
    output.table(
        ("WHILE", "REQUESTS", "LOST"), ((e, str(sent), str(lost)) for e, sent, lost in rows)
    )
    output.say()
    output.say(
        "A failure costs requests until three probes have failed and DNS caches have expired."
    )
    _heading("Done. Next: pulsemap dev --fleet 3 -f YOUR_MANIFESTS")


def example() -> list[AnyResource]:
    manifests = Manifests()
    for document in yaml.safe_load_all(EXAMPLE):
        manifests.add(document, "the demo")
    manifests.resolve()
    manifests.verify()
    return manifests.resources


def _heading(text: str) -> None:
    output.say()
    output.say(text, style="bold")


class _Clock:
    def __init__(self) -> None:
        self.now = float(int(time.time()))

    def __call__(self) -> float:
        return self.now


class Story:
    """It turns the clock a second at a time, and judges by AWS's answers and the client alone."""

    def __init__(self, local: Embedded, clock: _Clock) -> None:
        self._local, self._clock, self._aws = local, clock, local.context.aws
        self._fleet, _ = local.start_fleet(example(), _SIZE, is_hidden=True)
        self._resolve = partial(record_set, self._aws, _ZONE, _NAME)
        self._client = Client(self._resolve, lambda each: self._fleet.locate(each, _PORT), clock)

    def tell(self) -> list[tuple[str, int, int]]:
        """Returns for each incident its name, and the requests that were sent and lost."""
        _heading(f"1. pulsemap finds the group's instances. Those that pass join {_NAME}.")
        self._local.apply(example())
        self._until("all three to join", lambda: len(self._resolve()[0]) == _SIZE, rate=0)
        incidents = {"one server failed and returned": self._fail, "all were replaced": self._roll}
        rows = []
        for name, play in incidents.items():
            self._client.sent = self._client.lost = 0
            play()
            rows.append((name, self._client.sent, self._client.lost))
        return rows

    def _fail(self) -> None:
        address = sorted(self._resolve()[0])[1]
        server = self._fleet.servers[address][_PORT]
        _heading(f"2. A client sends {_RATE} requests a second. The server at {address} fails.")
        server.is_failing = True
        self._until(
            "it to leave", lambda: address not in (*self._resolve()[0], *self._client.addresses)
        )
        _heading("3. The server recovers, and returns after two good probes.")
        server.is_failing = False
        self._until("it to return", lambda: address in self._client.addresses)

    def _roll(self) -> None:
        _heading("4. An instance refresh. New instances wait until they pass, and old ones drain.")
        scaling = self._aws.autoscaling
        scaling.start_instance_refresh(AutoScalingGroupName=_GROUP)

        def has_ended() -> bool:
            reply = scaling.describe_instance_refreshes(AutoScalingGroupName=_GROUP)
            return reply["InstanceRefreshes"][0]["Status"] == "Successful"

        self._until("the refresh to end", has_ended)
        settled_at = self._clock() + 15
        self._until("DNS caches to expire", lambda: self._clock() >= settled_at)

    def _until(self, what: str, holds: Callable[[], bool], rate: int = _RATE) -> None:
        for _ in range(_PATIENCE):
            next_second = time.monotonic() + 1 / _SPEED
            self._clock.now += 1
            self._local.pump.settle()
            for _ in range(rate):
                self._client.send()
            if holds():
                return
            time.sleep(max(next_second - time.monotonic(), 0))
        raise Failed(f"the demo waited {_PATIENCE}s for {what}, in vain.")
