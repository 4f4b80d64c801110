"""Runs processes side by side on simulated time. The same seed always gives the same order."""

import heapq
import itertools
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf

from greenlet import getcurrent, greenlet

START = 1_800_000_000.0


class Died(BaseException):
    """The process ended abruptly. No `except Exception` sees it."""


@dataclass(eq=False)
class Process:
    """One invocation of a function, one command, or one of the story's own threads."""

    name: str
    started: float
    latency: float  # Of each call to AWS.
    deadline: float = inf
    calls_to_live: float = inf
    faults: int = 0
    done: bool = False
    result: object = None


class Scheduler:
    def __init__(self):
        self.now, self._until = START, START
        self._agenda, self._order = [], itertools.count()
        self._processes, self._busy = {}, set()

    @property
    def current(self):
        """The process that is running, or None for the test itself."""
        return self._processes.get(getcurrent())

    @property
    def running(self):
        return self._processes.values()

    def after(self, delay, action):
        heapq.heappush(self._agenda, (self.now + delay, next(self._order), action))

    def spawn(self, name, body, latency=0.01):
        process = Process(name, self.now, latency)

        def live():
            try:
                process.result = body()
            finally:
                process.done = True
                del self._processes[thread]

        home = getcurrent().parent or getcurrent()
        thread = greenlet(live, home)
        self._processes[thread] = process
        self.after(0, thread.switch)
        return process

    def sleep(self, seconds):
        """Lets everything else go on."""
        wake = self.now + seconds
        if self.current is None:
            self._run(wake)
        elif wake <= self._until and not (self._agenda and self._agenda[0][0] <= wake):
            self.now = wake
        else:
            self.after(seconds, getcurrent().switch)
            getcurrent().parent.switch()

    def join(self, process):
        while not process.done:
            self.sleep(0.25)
        return process.result

    @contextmanager
    def holding(self, *things):
        """People do not give contradictory orders about one thing at the same time."""
        while not self._busy.isdisjoint(things):
            self.sleep(2)
        self._busy.update(things)
        yield
        self._busy.difference_update(things)

    def close(self):
        for thread in list(self._processes):
            thread.throw()

    def _run(self, until):
        self._until = until
        while self._agenda and self._agenda[0][0] <= until:
            self.now, _, action = heapq.heappop(self._agenda)
            action()
        self.now = until
