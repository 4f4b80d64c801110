"""Decides which waiting instances go on, and which failing one is replaced."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pulsemap.health.assessment import Desired
from pulsemap.model.duration import format_duration, timestamp
from pulsemap.model.health import Health
from pulsemap.model.kinds.discovery import LONGEST_HOOK, AutoScalingSource
from pulsemap.model.records.declared import ENDING
from pulsemap.model.records.scaling import GroupState, Hook, Wait
from pulsemap.model.resource import Ref
from pulsemap.scaling.budget import Budget, one_at_a_time
from pulsemap.scaling.instances import IN_SERVICE, LAUNCH_WAIT, Group, Instance, Server

# Seconds by which the launch hook outlasts `awaitHealthy`, so that a listing can still abandon.
_TO_DECIDE = 120
# Seconds of a drain in which no floor holds the instance. It allows for a lost event, which costs
# up to a minute, and for Route 53.
_TO_LEAVE = 150
_LONGEST_WHY = 200
_RECOVERING = "a fault that the group shared has only just ended, so it has time to recover"


class Verdict(NamedTuple):
    instance: str
    why: str


@dataclass
class Plan:
    waits: dict[str, Wait] = field(default_factory=dict)
    continuing: list[Verdict] = field(default_factory=list)
    doomed: Verdict | None = None  # It is abandoned if it is launching, and otherwise replaced.
    refusals: dict[str, str] = field(default_factory=dict)


def timeouts(source: AutoScalingSource) -> dict[Hook, int]:
    """Returns the hooks that the source asks for, each with its timeout."""
    launch = source.await_healthy and min(source.await_healthy + _TO_DECIDE, LONGEST_HOOK)
    wanted = {Hook.LAUNCH: launch, Hook.TERMINATE: source.drain}
    return {hook: round(seconds) for hook, seconds in wanted.items() if seconds}


def hooks_at(instance: Instance) -> tuple[Hook, ...]:
    """Returns the hooks that may be what the instance waits for.

    An instance enters a warm pool in the same state whether it is new or has left service.
    """
    if instance.state == LAUNCH_WAIT:
        return (Hook.LAUNCH,)
    return (Hook.TERMINATE,) if "Terminating" in instance.state else tuple(Hook)


def out_of_time(source: AutoScalingSource, state: GroupState, now: float) -> set[str]:
    """Returns the draining instances that must leave their sinks now, whatever the floors."""
    held_for = min((source.drain or 0) / 2, (source.drain or 0) - _TO_LEAVE)
    draining = ((id_, each) for id_, each in state.waits.items() if each.state != LAUNCH_WAIT)
    return {id_ for id_, each in draining if now - each.since >= held_for}


def plan(source: AutoScalingSource, state: GroupState, budget: Budget, now: float) -> Plan:
    group, servers, planned = budget.group, budget.servers, Plan()

    def is_doomed(server: Server, why: str, obstacle: str | None = None) -> bool:
        id_ = server.instance.id
        other = planned.doomed and one_at_a_time(planned.doomed.instance)
        if refusal := budget.refusal(server) or obstacle or other:
            planned.refusals[id_] = refusal
        else:
            planned.doomed = Verdict(id_, why)
        return not refusal

    for id_, wait in _waits(group, state, now):
        server, planned.waits[id_] = servers.get(id_), wait
        if wait.is_answered:
            continue
        if wait.state != LAUNCH_WAIT:
            obstacle = _why_in_use(server, now) if server else None
            why = "no sink sends it traffic"
        else:
            obstacle, why = _why_unready(server), "its checks pass"
            patience = min(source.await_healthy or 0, LONGEST_HOOK - _TO_DECIDE)
            if obstacle and now - wait.since >= patience:
                why, obstacle = f"it did not pass in {format_duration(patience)}: {obstacle}", None
                if server and server.health.health is Health.CRITICAL and is_doomed(server, why):
                    continue
        planned.waits[id_] = wait.revised(why=obstacle or "")
        planned.continuing += [] if obstacle else [Verdict(id_, why)]
    is_recovering = now - state.shared_fault_at < (source.replace_after or 0)
    for server, why in _overdue(source, group, servers, now):
        is_doomed(server, why, _RECOVERING if is_recovering else None)
    return planned


def _waits(group: Group, state: GroupState, now: float) -> Iterator[tuple[str, Wait]]:
    for id_, instance in sorted(group.instances.items()):
        if instance.is_waiting and {*hooks_at(instance)} & {*state.hooks}:
            known = state.waits.get(id_)
            is_known = known and known.state == instance.state and known.since <= now
            yield id_, known if known and is_known else Wait(state=instance.state, since=now)


def _why_unready(server: Server | None) -> str | None:
    if server is None:
        return "it has no workload yet"
    health = server.health
    is_ready = health.desired is Desired.IN and not any(e.doubtful for e in health.results)
    return None if is_ready else health.why[:_LONGEST_WHY]


def _why_in_use(server: Server, now: float) -> str | None:
    if server.declared.stage not in ENDING:
        return "its sinks have yet to be told"
    for place in (each for each in server.places if not each.observes):
        title = Ref.parse(place.sink).title
        if place.unused_at is None:
            return f"{title} {'still has it' if place.in_use else 'is letting it go'}"
        if place.unused_at > now:
            return f"DNS caches may have it from {title} until {timestamp(place.unused_at)}"
    return None


def _overdue(
    source: AutoScalingSource, group: Group, servers: Mapping[str, Server], now: float
) -> Iterator[tuple[Server, str]]:
    """Yields the instances in service that have been critical for `replaceAfter`, oldest first."""
    if not (patience := source.replace_after):
        return
    found = []
    for id_, server in servers.items():
        health, instance = server.health, server.instance
        failures = [e for e in health.results if e.status is Health.CRITICAL and e.since]
        if not (failures and instance.state == IN_SERVICE and instance.is_healthy):
            continue
        first = min(failures, key=lambda each: each.since or now)
        since = max(first.since or now, health.restarted_at, server.declared.updated_at)
        is_new = now - server.declared.updated_at < group.grace_period
        if now - since >= patience and not is_new:
            found.append((since, id_, first.summary[:_LONGEST_WHY]))
    for _, id_, summary in sorted(found):
        yield servers[id_], f"critical for {format_duration(patience)} on {summary}"
