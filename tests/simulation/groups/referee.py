"""Judges hooks and replacements by the group's truth, and by where traffic really goes."""

from tests.simulation.groups.group import THEIRS
from tests.simulation.observer import Judge
from tests.simulation.outcomes.timeline import Timeline
from tests.simulation.sinks import OUT

_STALLED = {"faults", "halted", "blind", "unprobed", "unhooked"}
_ONE_RUN = 125  # Seconds from what a listing reads to its last call, at the most.
_DNS = 70  # Seconds for which clients may use a value that a record set no longer has.


class Referee(Judge):
    def __init__(self, rig):
        super().__init__(rig.time)
        self.rig, self.sink, self.group, self.world = rig, rig.sink, rig.compute, None
        self.ended, self.ended_at = [], 0  # The hosts that pulsemap has replaced or abandoned.
        self.unseen = set()  # The hosts that came and went while pulsemap was stopped.
        self._started_at = {}
        self._serving, self._sizes = Timeline(self.time), Timeline(self.time)
        self._running = Timeline(self.time)  # How many instances are in service, or drain.
        self._peak = 0  # The most that pulsemap must have seen serve at once.
        # Since the last of those: the hosts that have started, and whether the group became whole.
        self._successors, self._whole_at = set(), None
        self._shared_at = 0  # When so many were last failing that pulsemap must have seen it.

    def _since(self):
        """What has been true since then, pulsemap has had time to learn and to act on."""
        setting = self.world.setting
        window = (9 if setting.zones else 5) * setting.interval + 100 + self.sink.lag
        return self.world.stack.clear_for(window, _STALLED)

    def _is_calm(self, since):
        return self.world.stack.ever(since).isdisjoint(_STALLED)

    def _always(self, word, since, hosts):
        return [host for host in hosts if word in self.world.servers[host].always(since)]

    def _others_work(self, host, since):
        """Returns whether some other server has been well and in traffic throughout."""
        others = self._serving.always(since) - {host}
        facts = (self.world.servers[each] for each in others)
        return any(
            e.ever(since).isdisjoint({"down", "warned", "leaving", "maintenance"}) for e in facts
        )

    # What the rig reports

    def on_state(self, host, state):
        self.note(f"host {host} is {state}")
        facts = self.world.servers[host]
        word = {"Pending": "launching", "InService": "in service"}.get(
            state.split(":")[0], "leaving"
        )
        facts.set(facts.now - {"launching", "in service", "leaving"} | {word})
        started_at = self._started_at.setdefault(host, self.time.now)
        if state == "Terminated" and "halted" in self.world.stack.always(started_at):
            self.unseen.add(host)
        if word == "launching" and self.ended and self._whole_at is None:
            self._successors.add(host)
        self._count_running()

    def _count_running(self):
        draining = ("Terminating", "Warmed:Pending") if self.world.setting.drain else ()
        running = self.group.having("InService", *draining)
        self._running.set({len({*running} - self.rig.stopped)})

    def on_change(self, sink, key):
        self._serving.set({*map(sink.host_of, sink.serving)})

    def on_call(self, key, adds):
        self.note(f"  pulsemap {'adds' if adds else 'removes'} {key}")
        host, since = key if self.sink.balancer else int(key[2:], 16), self._since()
        facts, setting = self.world.servers[host], self.world.setting
        self.require(setting.mode != "observe", "a sink that is only observed was changed")
        if not self._is_calm(recently := self.time.now - 100):
            return
        if adds and "pinned" not in facts.ever(since):
            is_waiting = "launching" in facts.always(
                self.time.now - 10
            ) and "in service" not in facts.ever(since)
            self.require(not is_waiting, f"host {host} was added while it is launching")
            self.require(
                "leaving" not in facts.always(since), f"host {host} was added as it drains"
            )
            if "down" in facts.always(since) and self._is_calm(since):
                self.require(
                    self._is_short(since), f"host {host} is down, and was added needlessly"
                )
        instance = self.group.instances.get(host)
        is_draining = setting.drain and instance and "leaving" in facts.now
        works = facts.ever(since).isdisjoint({"down", "maintenance"})
        if is_draining and works and not adds and self._is_calm(since):
            others = self._serving.ever(recently) - {host}
            self.require(others, f"host {host} works, and was removed with nobody in its place")
            self._judge_floor(host, instance, since)

    def _is_short(self, since):
        """Returns whether too few may have served well. Instances that launch do not count."""
        servers = self.world.servers
        running = (e.ever(since) for e in servers.values() if "stopped" not in e.always(since))
        size = sum(not each.isdisjoint({"in service", "leaving"}) for each in running)
        unwell = {"down", "warned", "leaving", "maintenance"}
        well = sum(servers[e].ever(since).isdisjoint(unwell) for e in self._serving.always(since))
        return well < max(size // 2, 1)

    def _judge_floor(self, host, instance, since):
        """Early in a drain, an instance leaves only if enough others serve."""
        setting, facts = self.world.setting, map(self.world.servers.get, self._serving.ever(since))
        unwell = {"dead", "ailing", "broken", "warned", "maintenance"}
        is_steady = all(each.ever(since).isdisjoint(unwell) for each in facts)
        is_early = self.time.now - instance.since < 120 and not self.group.is_attached
        if is_early and is_steady and setting.await_healthy:
            left = len(self._serving.now - {host})
            floor = min(*self._sizes.ever(since), self._peak) // 2
            self.require(
                left >= floor, f"host {host} drained at once, and left {left}: under the floor"
            )

    def on_action(self, host, hook, result, by):
        self.note(f"  host {host}: {result} for {hook}, by {by}")
        if hook == THEIRS:
            self.require(by == "its timeout", "pulsemap has touched a hook that is not its own")
            return
        instance, stack = self.group.instances[host], self.world.stack
        if result == "ABANDON":
            self.require(by != "its timeout", "a hook's timeout abandons the instance")
            # Nothing can save an instance that launches between the last look and the deletion.
            if not (by == "a deletion" and instance.since > self.group.described_at):
                self._judge_ending(host, "abandoned")
        elif "unhooked" in stack.ever(self.time.now - _ONE_RUN):
            return
        elif instance.state == "Pending:Wait":
            self._judge_launch(host, instance, by)
        else:
            self._judge_drain(host, instance, by)

    def on_report(self, host):
        self.note(f"  pulsemap reports host {host} as unhealthy")
        self._judge_ending(host, "replaced")

    def on_unhooked(self):
        self.require(
            {*self.group.hooks} <= {THEIRS}, f"these hooks are left: {[*self.group.hooks]}"
        )

    # Hooks

    def _judge_launch(self, host, instance, by):
        self._count_running()
        waited, facts = self.time.now - instance.since, self.world.servers[host]
        if by == "its timeout":
            is_calm = self._is_calm(instance.since - 100)
            self.require(not is_calm, f"host {host} waited for the launch hook's whole timeout")
        elif waited < self.world.setting.await_healthy:
            is_reused = "in service" in facts.ever(self._since())
            has_worked = "down" not in facts.always(instance.since)
            is_alone = 0 in self._running.ever(self.time.now - _ONE_RUN)
            self.require(
                has_worked or is_reused or is_alone, f"host {host} went into service without a pass"
            )

    def _judge_drain(self, host, instance, by):
        facts, now = self.world.servers[host], self.time.now
        if not self.world.setting.steers or "stopped" in facts.now:
            return
        cached = _DNS * (self.sink.kind == "RecordSet")
        is_in_use = host in self._serving.ever(now - cached)
        is_in_use |= self.sink.has_verdicts and self.sink.state(host) == OUT
        if by == "pulsemap":
            self.require(
                not is_in_use, f"host {host} was terminated while its sink sends it traffic"
            )
        elif self._is_calm(instance.since - 100) and self._others_work(host, now - 220):
            self.require(not is_in_use, f"host {host} was still in use when its drain ran out")

    # The budget

    def _judge_ending(self, host, verb):
        if host in self.ended:
            self.require(not self._is_calm(self.time.now - 200), f"host {host} was {verb} twice")
            return
        self._note_if_whole()
        for holds, words in self._obstacles(host, verb):
            self.require(not holds, f"host {host} was {verb}, {words}")
        self.ended.append(host)
        self._successors, self._whole_at, self.ended_at = set(), None, self.time.now

    def _obstacles(self, host, verb):
        world, group, now, since = self.world, self.group, self.time.now, self._since()
        facts, setting = world.servers[host], world.setting
        yield setting.mode == "observe", "in observe mode"
        yield "frozen!" in world.stack.always(now - _ONE_RUN), "during a freeze"
        for word in {"pinned!", "maintenance!", "protected!"} & facts.always(now - _ONE_RUN):
            yield True, f"and is {word[:-1]}"
        yield (
            "unprobed" in world.stack.always(now - 3 * setting.interval - 100),
            "on a stale verdict",
        )
        yield "unprobed" in facts.always(now - 3 * setting.interval - 100), "on a stale verdict"
        yield "down" not in facts.ever(since), "and works"
        yield host in self._serving.always(since), "while its sink holds it"
        patience = setting.await_healthy if verb == "abandoned" else setting.replace_after
        if verb == "abandoned":
            yield now - group.instances[host].since < patience, "before its time"
        if self._is_calm(now - patience - 300):
            if verb == "replaced":
                yield facts.spread("down", now - 3600) < patience - 90, "before its time"
            yield now - self._shared_at < patience - 90, "just after a shared fault"
        yield self._is_shared(since), "while over 20% of the group fails"
        peers = [each for each in group.having("InService") if each != host]
        yield (
            len(self._always("down", since, peers)) == len(peers) and self._stable(since),
            "and no peer passes",
        )
        if self.ended:
            yield self._whole_at is None, f"while host {self.ended[-1]} is being replaced"
            on_trial = self._successors if now - (self._whole_at or now) < 3500 else ()
            failed = self._always("down", since, self._always("in service", since, on_trial))
            yield failed, f"and the last replacement has failed with {failed}"

    def _stable(self, since):
        """Returns whether no instance has entered or left service."""
        words = (
            {"in service"} & e.ever(since) - e.always(since) for e in self.world.servers.values()
        )
        return not any(words)

    def _is_shared(self, since):
        servers = self.world.servers
        known = [
            h
            for h in self._always("in service", since, servers)
            if "maintenance" not in servers[h].ever(since)
        ]
        failing = len(self._always("down", since, known))
        size = sum("in service" in each.ever(since) for each in servers.values())
        return failing > 1 and 5 * failing > size

    def _note_if_whole(self):
        group, since = self.group, self._since()
        staying, serving = group.having("Pending", "InService"), group.having("InService")
        works = {*serving} - {*self._always("down", since, serving)}
        is_whole = len(serving) >= group.desired and {*staying} & self._successors <= works
        if self.ended and self._whole_at is None and is_whole and self.ended[-1] not in staying:
            self._whole_at = self.time.now

    def look(self):
        since, now = self._since(), self.time.now
        self._sizes.set({self.group.desired})
        self._count_running()
        self._note_if_whole()
        if self._is_calm(since):
            self._peak = max(self._peak, len(self._serving.always(since) - self.rig.down))
        if self._is_shared(since) and self._is_calm(since):
            self._shared_at = now
        for host in self._always("warned", now - 60, self._serving.now - self.rig.stopped):
            is_free = self._is_calm(now - 200) and self._others_work(host, since)
            is_late = (
                is_free
                and self.world.setting.steers
                and "in service" in self.world.servers[host].always(since)
            )
            self.require(not is_late, f"host {host} has had a Spot warning, and still serves")
