import itertools
import re

import pytest
from pydantic import ValidationError

from pulsemap.model.kinds.checks import HealthCheck
from pulsemap.model.target import Target
from pulsemap.probes.account import Account
from pulsemap.probes.os_document import DOCUMENT
from tests.support.servers import outcome, probe_all
from tests.support.ssm import RunCommand, run_script

NOT_PROBED = ("pending", "prober_error")
PASSING = ("passing", "ok")


def instance(number):
    return f"i-{number:017x}"


@pytest.fixture
def ssm(world, tmp_path):
    fake = RunCommand.serving(world, tmp_path)

    def ask(unit, count=1, document="ours", **check):
        account = Account(lambda: world.aws, document, world.clock)
        targets = [
            Target(name=f"n{n}", address="a.test", instance_id=instance(n)) for n in range(count)
        ]
        return probe_all(targets, account=account, osService={"address": unit}, **check)

    fake.ask = ask
    return fake


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("active", PASSING),
        ("reloading", PASSING),
        ("activating", ("warning", "unconfirmed")),
        ("deactivating", ("warning", "unconfirmed")),
        ("missing", ("warning", "unconfirmed")),
        ("inactive", ("critical", "stopped")),
        ("failed", ("critical", "stopped")),
        ("no-bus", NOT_PROBED),
    ],
)
def test_systemd(ssm, unit, expected):
    assert outcome(ssm.ask(unit)[0]) == expected


def test_planned_maintenance(ssm):
    states = ["Running", "StartPending", "StopPending", "unknown", "Stopped", "Paused"]
    for number, state in enumerate(states):
        steps = [{"Name": "windows", "Output": f"pulsemap-state={state}\r\n"}]
        ssm.fates[instance(number)] = iter([{"Status": "Success", "CommandPlugins": steps}])
    words = [each.status.word for each in ssm.ask("W3SVC", len(states))]
    assert words == ["passing", "warning", "warning", "warning", "critical", "critical"]


def test_late_missing_and_undeliverable_replies(ssm):
    ssm.fates = {
        instance(0): iter([None, {"Status": "Pending"}, {"Status": "InProgress"}]),
        instance(1): itertools.repeat(None),
        instance(2): itertools.repeat({"Status": "Delayed"}),
        instance(3): itertools.repeat({"Status": "Failed", "StatusDetails": "Undeliverable"}),
        instance(4): itertools.repeat(
            {"Status": "TimedOut", "StatusDetails": "Delivery Timed Out"}
        ),
    }
    verdicts = ssm.ask("active", 6, timeout=2)
    assert [outcome(each) for each in verdicts] == [PASSING, *[NOT_PROBED] * 4, PASSING]
    assert verdicts[1].output == "SSM brought no answer in 2s"
    assert "Undeliverable" in verdicts[3].output


def test_an_unmanaged_instance_costs_no_other_its_verdict(ssm):
    ssm.unmanaged = {instance(7)}
    verdicts = ssm.ask("active", 120)
    assert [n for n, each in enumerate(verdicts) if outcome(each) != PASSING] == [7]
    assert {command["MaxErrors"] for command, _ in ssm.sent} == {"100%"}


def test_each_target_can_have_a_unit_of_its_own(ssm):
    verdicts = ssm.ask("nginx@${name}", 2)
    assert [each.output.split()[0] for each in verdicts] == ["nginx@n0", "nginx@n1"]


def test_a_stack_without_the_document_says_so(ssm):
    assert "deploy it with an osService check" in ssm.ask("active", document="")[0].output


@pytest.mark.parametrize(
    "unit", ["a; reboot", "$(id)", "`id`", "-H x", "a b", "a\nb", "*", "{{x}}", ""]
)
def test_shell_syntax_is_refused_twice(unit):
    with pytest.raises(ValidationError):
        HealthCheck(name="test", osService={"address": unit})
    assert not re.search(DOCUMENT["parameters"]["service"]["allowedPattern"], unit)


def test_the_script_keeps_even_a_hostile_name_as_text(tmp_path):
    assert run_script(tmp_path, "$(touch owned); touch owned").returncode == 0
    assert not (tmp_path / "owned").exists()


def test_the_script_works_on_an_agent_without_environment_parameters(tmp_path):
    assert run_script(tmp_path, "failed", old_agent=True).stdout == "pulsemap-state=failed\n"
