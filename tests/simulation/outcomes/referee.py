"""Judges where each sink really sends traffic, by the world's truth and the manifests alone.

Each change to a sink is judged as it happens, and every few seconds the sink as a whole.
"""

from collections import defaultdict

from tests.simulation.observer import Judge
from tests.simulation.outcomes.hindsight import STALLED, UNLISTED, Hindsight, Traffic
from tests.simulation.outcomes.verdicts import Verdict

_NAMED = {"ended", "ended?", "maintenance?", "draining"}  # These leave whatever the floor.
_IN_FLIGHT = 45  # Seconds from a sync's reading of a sink until its calls have had their effect.


class Referee(Judge):
    def __init__(self, world):
        super().__init__(world.time)
        self.world, self.setting = world, world.setting
        self.traffic = {sink: Traffic(sink) for sink in world.rig.sinks}
        self._verdicts = defaultdict(lambda: Verdict(self.setting))
        self._silences, self._claimed_at = defaultdict(list), 0  # Of the required check.

    # What the rig reports

    def on_probe(self, name, host, passed):
        if server := self.world.servers.get(host):
            self._verdicts[host].fold(passed, self.time.now)
            if passed:
                server.passed_at = self.time.now
            else:
                server.failed_probes.append(self.time.now)

    def on_answer(self, name, host, passed):
        server, now = self.world.servers[host], self.time.now
        is_continued = server.answered_at > max(
            [now - 2 * self.setting.interval, *self._silences[host]]
        )
        self._claimed_at = self._claimed_at if is_continued else now
        server.answered_at = now

    def on_silence(self, name, host, zone):
        self._silences[host].append(self.time.now)

    def is_silent(self, server):
        return max(self._silences[server.host], default=0) > server.answered_at

    def on_listed(self, hosts):
        for host in hosts:
            self.world.is_present(self.world.servers[host])

    def on_call(self, key, adds):
        for traffic in self.traffic.values():  # A registration under way takes up room too.
            traffic.note_the_quota()

    def on_change(self, sink, key):
        traffic = self.traffic[sink]
        host, was = traffic.update(key)
        server, now = self.world.servers[host], traffic.places[host].now
        if now == was:
            return
        self.note(f"  host {host} in the {sink.kind}: {' and '.join(sorted(now)) or 'out'}")
        view = Hindsight(self.world, traffic)
        if "registered" in was - now:
            self._judge_removal(view, server, "serving" in was)
        elif "registered" in now - was:
            self._judge_addition(view, server)
        serving = (self.world.servers[each] for each in traffic.hosts("serving"))
        may_count = sum(map(view.may_seem_well, serving))
        traffic.most_peak = max(traffic.most_peak, may_count + self.world.leftovers)

    # Each change

    def _judge_removal(self, view, server, served):
        who, ever = f"host {server.host} was removed", view.ever[server]
        lately = self.world.stack.clear_for(_IN_FLIGHT, STALLED)
        if ever & _NAMED:
            if served and ever & _NAMED == {"maintenance?"}:
                self._judge_maintenance(view)
            return
        self.require(self._has_a_cause(view, server), f"{who} for no reason")
        if "rested" in ever and not view.is_well(server):
            return  # It may not have passed since its maintenance.
        self.require("frozen" not in self.world.stack.always(lately), f"{who} during a freeze")
        is_pinned = server.facts.always(lately) >= {"pinned", "selected"}
        self.require(not is_pinned or "sink typo" in view.stack, f"{who} although it is pinned")

        def may_be_serving(other):
            place = view.traffic.places[other.host]
            is_there = "registered" in place.now or view.ever[other] & _NAMED
            # A server that passes must not make way for one that fails.
            is_worse = "passes" in view.always[server] and not view.may_seem_well(other)
            is_worse = is_worse and "pinned?" not in view.ever[other]
            is_worse = is_worse and "typo" not in view.stack  # Then a failure means nothing.
            return is_there and "serving" in place.ever(lately) and not is_worse

        left = [each.host for each in view.servers if each is not server and may_be_serving(each)]
        floor = view.least_floor * served
        self.require(len(left) >= floor, f"{who}, which leaves {left}, under the floor of {floor}")

    def _has_a_cause(self, view, server):
        setting, ever = self.setting, view.ever[server]
        if server.facts.spread("hidden", view.probed) >= 45:  # One listing alone may be wrong.
            return True
        if "in the manifests" not in view.always[server]:
            return True
        if "node down" in ever or ("renamed" in ever and not view.sink.balancer):
            return True
        if setting.pushes and ("silent" in ever or "faults" in view.stack):
            return True
        # A required check is silent after three probes, or after one if another has begun to pass.
        silences = sum(at >= view.probed for at in self._silences[server.host])
        if silences >= (1 if self._claimed_at >= view.probed or view.stack else 3):
            return True
        return sum(at >= view.probed for at in server.failed_probes) >= setting.failures

    def _judge_maintenance(self, view):
        """Only where nothing else has happened is it known what the operator was told."""

        def is_calm(server):
            changes = view.ever[server] - view.always[server]
            return "passes" in view.always[server] and changes <= {"maintenance?", "rested"}

        if all(map(is_calm, view.servers)) and not view.stack:
            left, floor = view.traffic.hosts("registered"), max(view.least_floor, 1)
            self.require(
                len(left) >= floor, f"maintenance leaves {left}, under the floor of {floor}"
            )

    def _judge_addition(self, view, server):
        setting, ever = self.setting, view.ever[server]
        may_be_needed = view.steady < max(view.most_floor, 1)
        if may_be_needed or ever & {"pinned?", "unchecked"} or view.stack & {"blind", "typo"}:
            return
        # Otherwise the probes that were made and those that were recorded may differ.
        is_known = not (
            self.world.stack.ever(0) or server.facts.ever(0) & {"may expire", "renamed"}
        )
        passed_at = (
            self._verdicts[server.host].passed_at(self.time.now) if is_known else server.passed_at
        )
        since = self.time.now - view.sink.lag - 10 if is_known else view.probed
        passes = ever & {"passes", "node down"} and (passed_at >= since or not setting.dials)
        who = f"host {server.host} was added although {view.steady} serve"
        self.require(passes, f"{who}, and before it had passed for long enough")
        has_answered = server.answered_at >= view.probed or not setting.requires
        self.require(has_answered, f"{who}, and its role is not known")

    def _is_dead(self, view, server):
        is_excused = view.ever[server] & {"pinned?", "unchecked"} or "frozen?" in view.stack
        return "fails" in view.always[server] and not is_excused

    # The sink as a whole

    def look(self):
        for traffic in self.traffic.values():
            traffic.note_the_quota()
            view = Hindsight(self.world, traffic)
            self._note_the_peak(view)
            self._judge_the_living(view)
            if traffic.least_peak:
                self._judge_the_floor(view)
                self._judge_the_surplus(traffic)
                self._judge_blindness(view)

    def _note_the_peak(self, view):
        since, places = self.world.stack.clear_for(95, STALLED), view.traffic.places
        served = [
            each
            for each in view.servers
            if "serving" in places[each.host].always(since)
            if each.facts.always(since) >= {"passes", "selected?"}
        ]
        is_trusted = self.world.stack.ever(since).isdisjoint({"blind", "typo", "sink typo"})
        passed = (each for each in served if "renamed" not in each.facts.ever(since))
        view.traffic.least_peak = max(view.traffic.least_peak, len([*passed]) * is_trusted)
        if new := [each for each in served if "served" not in each.flags]:
            for each in new:
                if all(
                    "serving" in e.places[each.host].always(since) for e in self.traffic.values()
                ):
                    each.flags.add("served")
            self.world.refresh()

    def _judge_the_living(self, view):
        registered = view.traffic.hosts("registered")
        for server in (each for each in view.servers if each.host not in registered):
            if view.is_full:
                return
            self.require(not view.is_well(server), f"host {server.host} passes, and is out")
            is_pinned = "pinned" in server.facts.always(view.acted) and server in view.usable()
            self.require(not is_pinned, f"host {server.host} is pinned, and is out")

    def _judge_the_floor(self, view):
        usable, registered = view.usable(), view.living("registered")
        floor = min(view.least_floor, len(usable))
        text = f"only {sorted(registered)} are in the {view.sink.kind}"
        self.require(len(registered) >= floor, f"{text}, under the floor of {floor}")

        may_pass = (e for e in view.ever.values() if e & {"passes", "unchecked"})
        has_failed = all("fails" in view.always[each] for each in usable) and not any(may_pass)
        is_proven = self.world.stack.ever(0).isdisjoint({"typo", "checks edited", "selector typo"})
        if has_failed and is_proven and usable[1:] and self.setting.percent:
            out = [each.host for each in usable if each.host not in registered]
            self.require(not out, f"none passes, and the sink has not failed open to {out}")

    def _judge_the_surplus(self, traffic):
        """A held member has a moment to pass, and longer each time that the sink relapses."""
        grace = min(2 * self.setting.interval * 3 ** min(max(self.world.waves - 1, 0), 5), 1800)
        view = Hindsight(self.world, traffic, longer=max(grace, 60) + 60 * self.setting.pushes)
        if not view.steady or "frozen?" in view.stack:
            return

        def is_unwanted(server):
            has_left = "selected?" not in view.ever[server] or "hidden" in view.always[server]
            return self._is_dead(view, server) or (has_left and "pinned?" not in view.ever[server])

        # One that has just been put back needs a moment to take the place of a worse one.
        serving = {host for host, e in traffic.places.items() if "serving" in e.always(view.acted)}
        unwanted = [
            each.host for each in view.servers if each.host in serving and is_unwanted(each)
        ]
        text = (
            f"{unwanted} are dead or not selected, and get traffic beside {view.steady} that pass"
        )
        self.require(len(unwanted) <= max(view.most_floor - view.steady, 0), text)

    def _judge_blindness(self, view):
        patience = 900 + 120 + 3 * self.setting.interval + view.to_act
        since = self.world.stack.clear_for(patience, UNLISTED)
        if view.sink.has_verdicts and "blind" in self.world.stack.always(since):
            registered = view.traffic.hosts("registered")
            out = [
                e.host for e in view.usable() if e.host not in registered and "served" in e.flags
            ]
            self.require(not out or self.setting.pushes, f"nothing is probed, and {out} stay out")

    def judge_overload(self):
        """At the end: an overload must not outlast its cause by much."""
        world, since = self.world, self.time.now - 850
        servers = world.servers.values()
        causes = {"overloaded", "probes fail", "passes", "fails"}
        is_calm = all(e.facts.ever(since) - e.facts.always(since) <= causes for e in servers)
        well = [e for e in servers if "selected" in e.facts.now and {*+e.causes} <= {"overloaded"}]
        if is_calm and len(well) >= self.setting.size and not world.stack.ever(since):
            overloaded = any("overloaded" in e.facts.ever(self.time.now - 200) for e in servers)
            self.require(not overloaded, "the overload goes on, long after its cause has ended")
