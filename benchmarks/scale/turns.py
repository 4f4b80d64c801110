"""Runs threads one at a time on the simulated clock, so that the machine's load decides no race."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from heapq import heappop, heappush
from itertools import count

from benchmarks.apart import modelled
from pulsemap.local.isolation import clients_for


class Turns:
    def __init__(self, cloud):
        self._cloud, self._waiting, self._order, self._resumed = cloud, [], count(), 0

    def run(self, *actors):
        def act(actor, turn):
            turn.wait()
            try:
                actor()
            finally:
                self._hand_over()

        with ThreadPoolExecutor(len(actors)) as pool:
            running = [pool.submit(act, actor, self._book(0)) for actor in actors]
            self._hand_over()
        for each in running:
            each.result()

    def sleep(self, seconds):
        turn = self._book(seconds)
        self._hand_over()
        turn.wait()

    def work(self, function, calls=0):
        """Sleeps for the modelled time of these calls, and of the CPU used in this turn."""
        self.sleep(modelled(function, max(0, self._cpu() - self._resumed), calls))

    def clients(self, function):
        """Returns clients that let the other threads run before each call."""
        aws, lock = clients_for(self._cloud.endpoint), threading.Lock()

        def pause(**_):
            with lock:  # A function's own threads share its turn.
                self.work(function, calls=1)

        aws.session.events.register("before-send", pause)
        for service in ("dynamodb", "sqs", "scheduler", "events"):
            aws.client(service)
        return aws

    def _cpu(self):
        return time.process_time() - self._cloud.own_cpu

    def _book(self, seconds):
        turn = threading.Event()
        heappush(self._waiting, (self._cloud.now + seconds, next(self._order), turn))
        return turn

    def _hand_over(self):
        if self._waiting:
            self._cloud.now, _, turn = heappop(self._waiting)
            self._resumed = self._cpu()
            turn.set()
