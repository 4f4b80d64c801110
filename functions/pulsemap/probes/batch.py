"""Runs the checks of one round side by side, and hands over each one's verdicts when it ends."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from pulsemap.model.health import Verdict
from pulsemap.model.kinds.checks import HealthCheck
from pulsemap.model.target import Target

K = TypeVar("K")
ProbeCheck = Callable[[HealthCheck, Sequence[Target]], Awaitable[list[Verdict]]]

# Seconds that a finished check waits for others, so that they share one read of the table.
_GATHER = 0.25


class Batch(Generic[K]):
    def __init__(self, probe: ProbeCheck) -> None:
        self._probe = probe
        self._running: dict[asyncio.Task[list[Verdict]], K] = {}

    def start(self, key: K, check: HealthCheck, targets: Sequence[Target], after: float) -> None:
        async def run() -> list[Verdict]:
            await asyncio.sleep(after)
            return await self._probe(check, targets)

        self._running[asyncio.create_task(run())] = key

    async def finished(self) -> list[tuple[K, list[Verdict]]]:
        """Waits for some checks to end, and returns their verdicts. Empty if none is running."""
        if self._running:
            await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait(self._running, timeout=_GATHER)
        done = [task for task in self._running if task.done()]
        return [(self._running.pop(task), task.result()) for task in done]
