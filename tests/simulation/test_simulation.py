import re
import subprocess
import sys
from dataclasses import replace

import pytest
from pulsemap.sources.missing import Fates, fates

from pulsemap.health.assessment import Assessment, Desired
from pulsemap.health.requirements import Standing
from pulsemap.model.records.declared import Declared
from pulsemap.reconcile.apply import Applier
from pulsemap.reconcile.desired import _narrowed
from pulsemap.reconcile.guard import Holds
from pulsemap.reconcile.observed import Member
from pulsemap.rounds.thresholds import fold
from tests.simulation.history import History, play
from tests.simulation.incidents import ALL
from tests.simulation.sinks import RecordSet

LATER = (pytest.param(first, marks=pytest.mark.integration) for first in range(50, 300, 10))


@pytest.mark.parametrize("first", [*range(0, 50, 10), *LATER])
def test_the_promises_hold(first):
    failure = next(filter(None, map(play, range(first, first + 10))), None)
    assert failure is None, failure


def test_a_seed_gives_one_history_in_any_process():
    script = (
        "from tests.simulation.history import History\n"
        "for seed in range(8): (history := History(seed)).play(); print(history.referee.story)"
    )
    stories = {
        subprocess.check_output([sys.executable, "-c", script], env={"PYTHONHASHSEED": hashing})
        for hashing in "12"
    }
    assert len(stories) == 1
    assert b"pulsemap removes" in stories.pop()


def first_failure(**options):
    fitting = dict(ALL)[options["only"][0]] if "only" in options else bool
    seeds = (seed for seed in range(400) if fitting(History(seed).setting))
    return next(filter(None, (play(seed, **options) for seed in seeds))).splitlines()[0]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("owner", "name", "stand_in", "incident", "words"),
    [
        (
            "pulsemap.reconcile.plan",
            "guard",
            lambda *_: Holds({}),
            "most_servers_fail",
            "under the",
        ),
        (Declared, "in_force", lambda self, _: self, "a_label_is_renamed", "for no reason"),
        (Member, "serving", Member.registered, "blue_turns_green", "under the floor"),
        (
            "pulsemap.reconcile.capacity",
            "_has_left_its_place",
            lambda _: False,
            "a_rollout",
            "is critical, and was added|long dead",
        ),
        (
            "pulsemap.sources.listing",
            "fates",
            lambda missing, *_: Fates(deleted={each.name for each in missing}),
            "instances_are_not_listed",
            "was deleted",
        ),
        (
            "pulsemap.sources.listing",
            "fates",
            lambda missing, is_empty, *rest: fates(missing, False, *rest),
            "the_source_goes_wrong",
            "for no reason",
        ),
        (
            "pulsemap.reconcile.desired",
            "_narrowed",
            lambda one, found: (
                replace(one, desired=Desired.FAILING)
                if found.standing is Standing.FAILS
                else _narrowed(one, found)
            ),
            "a_failover",
            "not qualify",
        ),
        (Assessment, "barred", False, "maintenance", "no pass since its maintenance"),
        (
            "pulsemap.reconcile.run",
            "deleted_meanwhile",
            lambda *_: set(),
            "a_server_drains_and_deregisters",
            "no pass",
        ),
        (
            Applier,
            "_record_intent",
            lambda *_: None,
            "most_servers_fail",
            "in the end|not put back",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and "_" in value else "",
)
def test_it_fails_without_each_mechanism(monkeypatch, owner, name, stand_in, incident, words):
    target = (f"{owner}.{name}",) if isinstance(owner, str) else (owner, name)
    monkeypatch.setattr(*target, stand_in)
    assert re.search(words, first_failure(only=[incident]))


@pytest.mark.integration
def test_it_fails_without_the_quorum(monkeypatch):
    monkeypatch.setattr("pulsemap.rounds.decide.vote", lambda *arguments: fold(*arguments[:3]))
    monkeypatch.setattr("tests.simulation.incidents.ZONE_FAULTS", ["blind"])
    failures = (play(seed, only=["a_zone_goes_bad"]) or "" for seed in range(1, 100, 3))
    assert any("removed for no reason" in each for each in failures)


@pytest.mark.integration
def test_it_fails_if_a_record_set_is_written_whatever_it_holds(monkeypatch):
    change = RecordSet.change_resource_record_sets

    def upsert(self, ChangeBatch, **_):
        return change(self, {"Changes": [ChangeBatch["Changes"][-1] | {"Action": "UPSERT"}]})

    monkeypatch.setattr(RecordSet, "change_resource_record_sets", upsert)
    assert any("is a stranger" in (play(seed) or "") for seed in range(2, 400, 17))


def test_it_fails_without_the_sweep():
    assert "in the end" in first_failure(sweeps=False)
