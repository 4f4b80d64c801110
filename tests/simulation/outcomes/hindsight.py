"""What pulsemap has had time to learn, and the sizes and floors that follow from it.

A fact is settled once it has been true throughout a window, which is long enough to learn of it and
to act. A window reaches back past any time in which pulsemap could not work.
"""

from collections import defaultdict
from functools import cached_property

from tests.simulation.outcomes.timeline import Timeline
from tests.simulation.outcomes.world import DAMPING, REPEAT, TTL
from tests.simulation.sinks import IN, OUT, REGISTERED

# What keeps pulsemap from acting, from knowing who is selected, and from knowing who passes.
STALLED = frozenset({"faults", "halted", "denied"})
UNLISTED = STALLED | {"bad listings", "sink typo"}
UNPROBED = UNLISTED | {"blind", "typo", "checks edited"}


class Traffic:
    """Whom one sink routes to, by host."""

    def __init__(self, sink):
        self.sink, self.places = sink, defaultdict(lambda: Timeline(sink.time))
        self.alarm = Timeline(sink.time)  # It says "under" while too few members serve.
        self.room = Timeline(sink.time)  # It says "full" while the sink is at its quota.
        # Bounds on the most members that have served at once.
        self.least_peak = self.most_peak = 0
        self._keys = defaultdict(set)

    def update(self, key):
        """Returns the host, and what it was until now."""
        self._keys[host := self.sink.host_of(key)].add(key)
        states, was = {self.sink.state(each) for each in self._keys[host]}, self.places[host].now
        words = {"serving": IN in states, "registered": not states.isdisjoint(REGISTERED)}
        self.places[host].set({word for word, holds in words.items() if holds})
        self.note_the_quota()
        return host, was

    def hosts(self, word):
        return {host for host, place in self.places.items() if word in place.now}

    def note_the_quota(self):
        taken = self.sink.keys(*REGISTERED, OUT) | getattr(self.sink, "busy", set())
        is_full = len(taken) >= self.sink.quota
        self.room.set({"full"} if is_full else set())


class Hindsight:
    """One sink at one moment."""

    def __init__(self, world, traffic, longer=0):
        self.world, self.traffic, self.sink, setting = world, traffic, traffic.sink, world.setting
        self.servers, stack = world.servers.values(), world.stack
        # Two sweeps: one to make a call, and one to see its effect.
        self.to_act = 135 + self.sink.lag + getattr(self.sink, "warm_up", 0) + longer
        self.to_list = self.to_act + 120 * setting.is_listed
        to_judge = max(setting.failures, setting.successes) * setting.interval + 30
        to_judge += (TTL + REPEAT) * setting.pushes + DAMPING["max"] * setting.damps
        self.to_probe = max(self.to_act + to_judge, self.to_list)
        self.acted = stack.clear_for(self.to_act, STALLED)
        self.listed = stack.clear_for(self.to_list, UNLISTED)
        self.probed = stack.clear_for(self.to_probe, UNPROBED)

    @cached_property
    def always(self):
        """For each server, what is settled."""
        return {each: each.facts.always(self.probed) for each in self.servers}

    @cached_property
    def ever(self):
        """For each server, all that pulsemap may believe."""
        return {each: each.facts.ever(self.probed) for each in self.servers}

    @cached_property
    def stack(self):
        return self.world.stack.ever(self.probed)

    @property
    def is_full(self):
        return "full" in self.traffic.room.ever(self.acted)

    def is_well(self, server):
        """Whether it has been selected and passing for long enough to have to get traffic."""
        doubts = {"maintenance?", "draining", "mute", "unchecked"}
        may_have_missed_a_repeat = self.world.setting.repeats and "faults" in self.stack
        is_sure = self.ever[server].isdisjoint(doubts) and not may_have_missed_a_repeat
        return is_sure and self.always[server] >= {"selected", "passes"}

    def may_seem_well(self, server):
        """A new server may pass its own check before its node's failure is known."""
        ever = self.ever[server]
        is_early = server.born > self.probed and "node down" in ever
        return is_early or not ever.isdisjoint({"passes", "unchecked"})

    @cached_property
    def steady(self):
        """How many servers have been well and serving throughout."""
        places = self.traffic.places
        serving = (e for e in self.servers if "serving" in places[e.host].always(self.probed))
        return sum(map(self.is_well, serving))

    def _floor(self, size):
        percent = self.world.setting.percent
        return max(size * percent // 100, int(bool(percent) or self.sink.balancer))

    @cached_property
    def least_floor(self):
        world, since = self.world, self.world.stack.clear_for(self.to_list, STALLED)
        size = sum("counts" in each.facts.always(since) for each in self.servers)
        if world.stack.ever(since).isdisjoint(UNLISTED):
            size = max(size, min(world.sizes.ever(since)))
        return self._floor(min(size, self.traffic.least_peak))

    @cached_property
    def most_floor(self):
        size = sum("selected?" in each for each in self.ever.values()) + self.world.leftovers
        return self._floor(min(size, self.traffic.most_peak))

    def usable(self):
        """The servers with which pulsemap can certainly make up the floor."""
        setting, since = self.world.setting, self.world.stack.clear_for(self.to_list, STALLED)
        barriers = {"maintenance?", "draining", "stopped"}

        def is_usable(server):
            always, ever = server.facts.always(since), server.facts.ever(since)
            is_admitted = self.is_well(server) if setting.requires else True
            return is_admitted and "selected" in always and ever.isdisjoint(barriers)

        if "sink typo" in self.world.stack.ever(since) or self.is_full:
            return []
        return [*filter(is_usable, self.servers)]

    def living(self, word):
        """The hosts of which this is true, except those that pulsemap knows to have ended."""
        ended = (e.host for e in self.servers if "ended" in e.facts.always(self.listed))
        return self.traffic.hosts(word).difference(ended)
