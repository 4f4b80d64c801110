"""What the histories of clusters and of groups share: true words about each server, and a story."""

from collections import Counter, defaultdict
from contextlib import contextmanager

from tests.simulation.outcomes.timeline import Timeline


class Cast:
    """The servers and the stack, each with a timeline, and an operator who never gives up."""

    def __init__(self, operator, setting, note):
        self.operator, self.rig, self.setting, self.note = operator, operator.rig, setting, note
        self.time, self.sink = self.rig.time, self.rig.sink
        self.servers, self.stack = defaultdict(lambda: Timeline(self.time)), Timeline(self.time)
        self._causes = Counter()

    def set(self, host, word, holds=True):
        """`host` is None for the stack."""
        timeline = self.servers[host] if host else self.stack
        if holds != (word in timeline.now):
            self.note(f"{f'host {host}' if host else 'the stack'}: {'' if holds else 'not '}{word}")
        timeline.set(timeline.now | {word} if holds else timeline.now - {word})

    @contextmanager
    def being(self, host, word):
        self._causes[host, word] += 1
        self.set(host, word)
        yield
        self._causes[host, word] -= 1
        self.set(host, word, bool(self._causes[host, word]))

    def insist(self, start):
        while not (result := self.time.join(start())) or result == 409:
            self.time.sleep(5)
        return result

    def command(self, *arguments, **options):
        return self.insist(lambda: self.operator.start_command(*arguments, **options))

    def play(self, plan, incidents):
        """Starts each of the plan's incidents as a thread, and waits for them all."""
        threads = []
        for name in plan:
            self.note(name.replace("_", " ").upper())
            threads.append(self.time.spawn("incident", getattr(incidents, name)))
            self.time.sleep(self.rig.random.choice([0, 20, 100, 500]))
        for thread in threads:
            self.time.join(thread)
