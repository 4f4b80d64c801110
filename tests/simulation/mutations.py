"""Small ways to break the product, each of which the simulation must catch.

Each is a module of `pulsemap`, a piece of its source, and what takes that piece's place.
"""

MUTATIONS = {
    "there is no guard": (
        "reconcile/plan",
        "holds = guard(members, policy, refused)",
        "holds = Holds()",
    ),
    "fail-open is off": ("reconcile/guard", "percent and usable[1:] and", "percent and False and"),
    "pins are ignored": ("reconcile/plan", "if member.pinned and member", "if False and member"),
    "freezes are ignored": ("reconcile/policy", "overrides.freeze_of(sink.ref)", "None"),
    "from blue to green the floor is one": (
        "reconcile/guard",
        "return size, floor_of(",
        "return size, 1 if any(each.is_leaving for each in members) else floor_of(",
    ),
    "failuresBeforeCritical is ignored": (
        "rounds/thresholds",
        "if failures == check.failures_before_critical:",
        "if failures:",
    ),
    "successBeforePassing is ignored": (
        "rounds/thresholds",
        "successes = needed if pending else",
        "successes = needed if True else",
    ),
    "damping is off": ("rounds/damping", "if damping is None:", "if True:"),
    "a silent primary passes": (
        "reconcile/desired",
        "found.standing is not Standing.PASSES and",
        "found.standing is Standing.UNKNOWN and",
    ),
    "one listing confirms an absence": ("sources/listing", "CONFIRMATION = 50", "CONFIRMATION = 0"),
    "an empty listing is believed": ("sources/listing", "if not found:", "if False:"),
    "what is not listed is deleted": (
        "sources/listing",
        "rows[name].value.unmatch(now)",
        "None",
    ),
    "plans skip the floor": ("maintenance/plans", "if not plan.force:", "if False:"),
    "maintenance skips the floor": ("maintenance/floor", "breaches and not force", "False"),
    "the floor is rounded down once more": (
        "reconcile/guard",
        "members * percent // 100,",
        "members * percent // 100 - 1,",
    ),
    "the floor uses only members that have served": (
        "reconcile/guard",
        "member.works or policy.peak is not None or",
        "member.works or member.has_served or",
    ),
    "the size grows with the dead": (
        "reconcile/guard",
        "min(counted, policy.peak or 0)",
        "counted",
    ),
    "what is no longer listed stops counting": (
        "reconcile/observed",
        "(self.unlisted and is_alive)",
        "False",
    ),
    "the floor prefers the dead": (
        "reconcile/guard",
        "rank = not _is_trusted(member),",
        "rank = _is_trusted(member),",
    ),
    "registered counts as serving": (
        "reconcile/observed",
        "return self.observed is Observed.SERVING",
        "return self.registered",
    ),
    "a deploy deletes at once": ("inventory/catalog", "ref.namespace in routed", "False"),
    "expiry skips the guard": (
        "lifecycle/policies",
        "Expiry.UNCONFIRMED if all(e.is_done or e.observes for e in places) else None",
        "Expiry.ENDED",
    ),
    "a renamed sink is deleted": ("reconcile/sync", "handover.heir_of(context, stored)", "None"),
    "a mistyped selector drops its targets": (
        "index/kept",
        ".sinks or selects_nothing:",
        ".sinks:",
    ),
    "a held member has no time to pass": (
        "reconcile/plan",
        "grace.has_grace(member, policy.now)",
        "False",
    ),
    "a held member stays for good": (
        "reconcile/grace",
        "return until is None or",
        "return True or",
    ),
    "blind, it keeps members out": ("health/snapshot", "BLIND_AFTER = 900", "BLIND_AFTER = 10**6"),
    "a server that has ended keeps its address": (
        "reconcile/sharing",
        "if _has_made_way(each, newest)",
        "if False",
    ),
    "a full target group refuses whole calls": (
        "sinks/balancer",
        "if error.code not in _BAD_TARGET or",
        "if error.code == _FULL or error.code not in _BAD_TARGET or",
    ),
    "a node's health is ignored": (
        "health/snapshot",
        "for owner in indexed.owners:",
        "for owner in indexed.owners[:1]:",
    ),
    "a push never expires": ("health/snapshot", "latest([pushed_at], now) > ttl", "now > ttl"),
    "no alarm fires under the floor": (
        "handlers/sync",
        "state.alert.reason == UNDER_FLOOR",
        "False",
    ),
    "nobody is told of a sink under its floor": (
        "reconcile/run",
        "announce(context, state.sink, state.announced, alert)",
        '""',
    ),
    "status is content under the floor": ("reports/overview", "(state.alert or holds)", "holds"),
    "nobody is told of a mistyped check": (
        "sweep/run",
        "announce_troubles(context, checks.values(), heartbeats)",
        "",
    ),
    "uptime claims the time without probes": ("uptime/tally", "*stops.get(source, ()), ", ""),
    "uptime counts any member in traffic": (
        "uptime/spans",
        "each.health.serves and not _is_doubtful(each) for each in used",
        "True for each in used",
    ),
    "half of an apply is in force": (
        "model/records/declared",
        "if self.apply in open_applies:",
        "if False:",
    ),
    "a replica only fails": (
        "reconcile/desired",
        "replace(left_out, desired=Desired.UNQUALIFIED,",
        "replace(candidate, desired=Desired.FAILING,",
    ),
    "maintenance ends without a pass": (
        "health/snapshot",
        "elif rechecks and not expected.advisory:",
        "elif False:",
    ),
    "a deleted workload is put back": (
        "reconcile/run",
        "refused |= deleted_meanwhile(context, membership.workloads, newcomers)",
        "",
    ),
    "a call is made before it is recorded": (
        "reconcile/apply",
        "self._record_intent({**before, **intents}.values())",
        "",
    ),
    "one zone decides": (
        "rounds/decide",
        "vote(before, seen, check, probers)",
        "fold(before, seen, check)",
    ),
    "a record set is written whatever it holds": (
        "sinks/record_set",
        '(("DELETE", old), ("CREATE", new))',
        '(("UPSERT", new),) if new else (("DELETE", old),)',
    ),
    "the sweep asks for no syncs": (
        "sweep/run",
        "declared | recorded_sinks(context)",
        "set()",
    ),
}
