"""The guard's rules for members that a letter in `test_plan.py` cannot describe."""

from dataclasses import replace

import pytest

from pulsemap.health.assessment import Desired
from pulsemap.health.requirements import Qualification, Standing
from pulsemap.model.endpoint import Endpoint, Listing, Observed
from pulsemap.model.records.declared import Kept
from pulsemap.model.records.sink_state import MEMORY, Action, LastApplied
from pulsemap.reconcile.capacity import take_census
from pulsemap.reconcile.desired import Whereabouts, departing
from pulsemap.reconcile.guard import measure
from pulsemap.reconcile.observed import Candidate, Member, locate
from pulsemap.reconcile.plan import plan
from pulsemap.reconcile.policy import Policy
from tests.support.documents import adopted_elb, parsed

NOW = 10 * MEMORY
POLICY = Policy(True, 50, can_mark_unhealthy=False, may_be_empty=False, peak=4, now=NOW)
IN, AS_IS, FAILING = Desired.IN, Desired.AS_IS, Desired.FAILING


def member(name, desired, verdict=None, observed=Observed.SERVING, record=(), host=None, **facts):
    attributes = {"AWS_INSTANCE_IPV4": host} if host else {}
    endpoint = Endpoint(id=name, attributes=attributes)
    applied = LastApplied(workload=name, endpoint=endpoint, served=True, **dict(record))
    facts |= {"observed": observed, "last_applied": applied}
    return Member(name, endpoint, desired, "", verdict or desired, **facts)


def calls(*members, policy=POLICY):
    return {each.workload: each.action for each in plan(members, policy).changes}


def test_a_renamed_instance_stays_until_its_new_registration_has_succeeded():
    others = member("a", IN), member("b", IN)
    old = member("old", Desired.WITHDRAWN, IN, host="10.0.0.1")
    new = member("new", IN, observed=Observed.JOINING, record={"operation": "1"}, host="10.0.0.1")
    assert calls(*others, old, new) == {}
    assert calls(*others, old, member("new", IN, host="10.0.0.1")) == {"old": Action.DEREGISTER}


@pytest.mark.parametrize(("unproven", "expected"), [(False, {}), (True, {"new": Action.REGISTER})])
def test_a_newcomer_that_fails_a_new_check_joins_only_if_the_others_fail_it_too(unproven, expected):
    others = (member(name, AS_IS, unproven=unproven) for name in "abc")
    assert calls(*others, member("new", AS_IS, observed=Observed.ABSENT, unproven=True)) == expected


@pytest.mark.parametrize("action", [Action.REGISTER, Action.TAKE_OUT])
def test_a_replica_whose_last_call_is_in_doubt_is_left_until_a_primary_serves(action):
    facts = {"record": {"action": action}, "qualifies": False}
    replica = member("replica", Desired.UNQUALIFIED, IN, Observed.OUT, **facts)
    assert calls(replica) == {}
    assert calls(replica, member("primary", IN)) == {"replica": Action.DEREGISTER}


@pytest.mark.parametrize(("peak", "expected"), [(2, {"held": Action.TAKE_OUT}), (4, {})])
def test_a_member_whose_required_check_is_silent_has_grace_only_in_a_pool(peak, expected):
    held = member("held", FAILING, record={"held": True}, qualifies=False)
    others = member("a", IN), member("b", IN)
    assert calls(*others, held, policy=replace(POLICY, peak=peak)) == expected


@pytest.mark.parametrize(("silent", "expected"), [(True, {}), (False, {"old": Action.REGISTER})])
def test_a_silent_primary_is_not_added_if_a_replica_answers_at_its_address(silent, expected):
    endpoint, verdict = Endpoint(id="10.0.0.1"), FAILING if silent else IN
    old = Candidate("old", endpoint, verdict, "", verdict, qualifies=not silent)
    replica = Candidate("new", endpoint, Desired.UNQUALIFIED, "", IN, qualifies=False)
    shared = locate([old, replica], [], Listing({}, False, False, lag=10), NOW)
    assert (
        calls(member("a", IN), *shared, policy=replace(POLICY, min_healthy_percent=100)) == expected
    )


def test_a_leaver_that_failed_is_not_trusted_when_its_check_has_become_unproven():
    def leaver(verdict, record):
        return member("old", Desired.UNSELECTED, verdict, record=record, unlisted=True)

    newcomers = [member(name, AS_IS, record={"held": True}, unproven=True) for name in "ab"]
    assert calls(*newcomers, leaver(AS_IS, {"held": True})) == {}
    ((failed,), _) = take_census([leaver(FAILING, {"held": True})], None, NOW)
    unproven = replace(failed, verdict=AS_IS)
    assert calls(*newcomers, unproven) == {"old": Action.DEREGISTER}


def test_workloads_that_were_drained_and_then_withdrawn_do_not_count_for_the_size():
    withdrawn = [member(name, Desired.WITHDRAWN, IN, barred=name > "b") for name in "abcd"]
    assert measure(withdrawn, POLICY) == (2, 1)


def test_an_endpoint_is_remembered_for_a_day_after_its_workload_was_deleted():
    record = {"action": Action.TAKE_OUT, "accepted_at": 1, "idle_since": 1}
    deleted = member("a", Desired.DELETED, observed=Observed.OUT, record=record)
    ((deleted,), _) = take_census([deleted], None, NOW)
    later = (take_census([deleted], None, NOW + MEMORY + each)[0][0] for each in (-1, 1))
    assert [each.long_idle for each in later] == [False, True]


@pytest.mark.parametrize(("dropped_by", "counts"), [((), True), (("ELB/default/theirs",), False)])
def test_an_expired_workload_counts_only_if_the_sink_still_selected_it(dropped_by, counts):
    (sink,) = parsed(adopted_elb())
    mark = Kept(owner="Workload/default/a", uid="1", at=NOW, sinks=dropped_by, expired=True)
    known = Whereabouts({}, {}, (), (), {"a": mark}, {}, True, False, NOW)
    (gone,) = departing(sink, [record := member("a", IN).last_applied], [], known)
    assert Member(**vars(gone), last_applied=record).still_counts == counts
    assert gone.is_leaving


@pytest.mark.parametrize(
    ("standing", "expected"), [(Standing.SILENT, (4, 2)), (Standing.UNKNOWN, (1, 1))]
)
def test_members_that_are_out_and_silent_still_count_for_the_size(standing, expected):
    facts = {"observed": Observed.ABSENT, "qualifies": False, "role": Qualification(standing)}
    out = [member(name, FAILING, **facts) for name in "abc"]
    assert measure([member("in", IN), *out], POLICY) == expected
