"""Judges an exclusive sink by the cluster's truth, and by where the sink really sends writes."""

from collections import defaultdict
from math import inf

from tests.simulation.observer import Judge
from tests.simulation.outcomes.timeline import Timeline

_STALLED = {"faults", "blind", "shared"}
_UNWELL = {"down", "starting", "mute", "sick", "locked", "maintenance", "deleted"}
_UNSEEN = 100  # Seconds in which a sync may not know that someone else has added a member.


class Referee(Judge):
    def __init__(self, rig):
        super().__init__(rig.time)
        self.rig, self.sink, self.cluster = rig, rig.sink, None
        self._inside = Timeline(self.time)  # The hosts that the sink has.
        self._called_at = {}  # When pulsemap last asked to add each host.
        self._answers = defaultdict(lambda: {True: -inf, False: -inf})  # The last yes and no.
        self._terms = {}  # For each host that pulsemap has added: when it did so last.
        self._ousted = {}  # Since when each of those has had a successor.
        self._holder, self._alarmed_at = None, 0
        # The hosts that pulsemap has no reason to take for former holders.
        self._clean = set()

    def _since(self, longer=0):
        """What has been true since then, pulsemap has had time to learn and to act on."""
        setting = self.cluster.setting
        rounds = 9 if setting.zones else 5
        window = rounds * setting.interval + 150 + self.sink.lag + longer
        return self.cluster.stack.clear_for(window, _STALLED)

    def _is_well(self, host, since):
        facts = self.cluster.servers[host]
        return "primary" in facts.always(since) and facts.ever(since).isdisjoint(_UNWELL)

    def _others(self, host):
        return [(other, facts) for other, facts in self.cluster.servers.items() if other != host]

    # What the rig reports

    def on_answer(self, name, host, passed):
        self._answers[host][passed] = self.time.now

    def on_call(self, key, adds):
        self.note(f"  pulsemap {'adds' if adds else 'removes'} {key}")
        host = self.sink.host_of(key) if self.sink.balancer else int(key[3:])
        if "shared" in self.cluster.stack.ever(self.time.now - 70):
            return
        if adds:
            self._called_at[host] = self.time.now
        if adds and host not in self._inside.now:
            self._judge_addition(host)
        elif host in self._inside.now and not adds:
            self._judge_removal(host)

    def on_change(self, sink, key):
        host, was = sink.host_of(key), self._inside.now
        self._inside.set({*map(sink.host_of, sink.registered)})
        if host in self._inside.now - was:
            self.note(f"  the sink has {sorted(self._inside.now)}")
            if self._called_at.get(host, 0) > self.cluster.registered_by_others.get(host, 0):
                self.time.after(0, lambda: self._require_alone(host))  # Once its batch is done.

    # Each change

    def _require_alone(self, host):
        lately, by_others = self._called_at[host] - _UNSEEN, self.cluster.registered_by_others
        beside = [e for e in self._inside.now - {host} if by_others.get(e, 0) < lately]
        may_overlap = self.cluster.setting.check == "undeclared"
        self.require(
            may_overlap or not beside, f"host {host} was added beside {beside}, as a second member"
        )

    def _judge_addition(self, host):
        since, facts = self._since(), self.cluster.servers[host]
        self.require(
            self._answers[host][True] >= since, f"host {host} was added, and is no primary"
        )
        if host in self._ousted:
            was_demoted = self._answers[host][False] > self._terms[host]
            pins = facts.ever(self._ousted[host]) - facts.always(self._ousted[host])
            text = f"host {host} was added again, and is a stale primary"
            if (
                self.cluster.setting.check == "undeclared"
            ):  # Then it stays out only beside a holder.
                was_demoted |= not self._is_well(self._holder, since)
            self.require(was_demoted or "pinned" in pins or "pinned!" in pins, text)
        if self._holder not in (None, host):
            self._ousted[self._holder] = since
        self._ousted.pop(host, None)
        self._holder, self._terms[host] = host, since

    def _judge_removal(self, host):
        since, facts, stack = self._since(), self.cluster.servers[host], self.cluster.stack
        is_pushed_out = any("pinned" in each.ever(since) for _, each in self._others(host))
        if (
            is_pushed_out
            or self._inside.ever(since) != {host}
            or host not in self._inside.always(since)
        ):
            return
        # One missed probe is enough if another server has just begun to claim the role.
        if "blip" in facts.ever(since) and any(
            e.ever(since) != e.always(since) for _, e in self._others(host)
        ):
            return
        is_blind = not stack.ever(since).isdisjoint(_STALLED - {"faults"})
        self.require(
            is_blind or not self._is_well(host, since), f"host {host} passes, and was removed"
        )
        is_kept = "frozen!" in stack.always(since) or "pinned!" in facts.always(since)
        has_refused = self._answers[host][False] > min(self._answers[host][True], since)
        is_excused = has_refused or facts.ever(self._answers[host][True] - 400) & {"starting"}
        is_excused = is_excused or facts.ever(since) & {"maintenance", "deleted"}
        self.require(
            not is_kept or is_excused, f"host {host} was removed despite a freeze or a pin"
        )

    # The sink as a whole

    def look(self):
        since = self._since()
        for host in self.cluster.hosts:
            self._note_if_clean(host, since)
            if host in self._clean and self._is_the_only_choice(host, since):
                text = (
                    f"host {host} is the only primary, and the sink has {sorted(self._inside.now)}"
                )
                self.require(self._inside.now == {host}, text)
        self._judge_the_alarm(since)

    def _note_if_clean(self, host, since):
        """A replica is clean, and stays so until something could have cost it the sink."""
        facts, stack = self.cluster.servers[host], self.cluster.stack
        if facts.ever(since).isdisjoint({"primary", *_UNWELL}):
            self._clean.add(host)
        recent = self.time.now - 30
        has_slipped = facts.ever(recent) & {"blip", *_UNWELL} or stack.ever(recent) & {
            "blind",
            "shared",
        }
        if has_slipped or any("pinned" in each.ever(recent) for _, each in self._others(host)):
            self._clean.discard(host)

    def _is_the_only_choice(self, host, since):
        def is_out_of_the_running(facts):
            is_demoted = facts.ever(since).isdisjoint({"primary", *_UNWELL})
            is_frozen = "frozen" in self.cluster.stack.ever(since) or "pinned" in facts.ever(since)
            return is_demoted or (not is_frozen and facts.always(since) & {"down", "mute"})

        is_meddled_with = any(at > since for at in self.cluster.registered_by_others.values())
        others = all(is_out_of_the_running(facts) for _, facts in self._others(host))
        return self._is_well(host, since) and others and not is_meddled_with

    def _judge_the_alarm(self, since):
        cluster, longer = self.cluster, self._since(150)
        alarms = [each for each in self.rig.metrics if "TwoPrimaries" in each]
        self.rig.metrics.clear()
        if alarms:
            self._alarmed_at = self.time.now
        may_be = [host for host, each in cluster.servers.items() if "primary" in each.ever(longer)]
        is_due = may_be[1:] or {*may_be} - self._clean or self._inside.ever(longer) - {*may_be}
        self.require(not alarms or is_due, "the alarm TwoPrimaries fires, and there is one primary")
        rivals = [host for host in cluster.hosts if self._is_well(host, longer)]
        if rivals[1:] and cluster.stack.ever(longer).isdisjoint(_STALLED):
            self.require(self._alarmed_at >= since, f"{rivals} are primaries, and no alarm fires")
            told = any("TwoPrimaries" in each["Message"] for each in self.rig.notified)
            self.require(told, f"{rivals} are primaries, and nobody was notified")
