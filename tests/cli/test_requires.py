"""Advisory checks and a sink's `requires`, in every kind of sink and in what the commands show."""

import re

import pytest

from tests.support.documents import checks, document, sinks, workload
from tests.support.servers import reply


def with_a_role(**role):
    found = checks(interval="10s")
    role = {"name": "primary", "http": {"url": "/primary"}, "advisory": True, **role}
    found["spec"]["healthChecks"].append({"interval": "10s", **role})
    return found


class Pair:
    def __init__(self, servers):
        self.primaries, self.silent = {"web-1"}, set()
        self.workloads = [
            workload(name, servers.http(lambda request, name=name: self._answer(name, request)))
            for name in ("web-1", "web-2")
        ]

    def _answer(self, name, request):
        if name in self.silent:
            return b""
        return reply(503 if b"/primary" in request and name not in self.primaries else 200)


@pytest.fixture
def pair(world, servers):
    pair = Pair(servers)
    world.apply(with_a_role(), *pair.workloads, *sinks(requires=["primary"]))
    return pair


def members(world):
    found = world.aws.cloudmap.list_instances(ServiceId=world.id_of("Service"))["Instances"]
    return sorted(each["Id"] for each in found)


def test_a_replica_is_healthy_and_left_out(world, pair, pulsemap):
    world.run(61)
    assert members(world) == ["web-1"]
    status = pulsemap("status")
    assert (status.code, pulsemap("doctor").code, pulsemap("why", "web-2").code) == (0, 0, 0)
    assert re.search(r"Service web manage 1 of 1 \S+ in sync; requires primary", status.words)
    assert re.search(r"web-2 passing \S+ - [._]+ not primary", status.words)
    why = pulsemap("why", "web-2").words
    assert "Service web: does not qualify; the sink requires primary: GET" in why
    assert "critical on primary (advisory)" in why
    assert pulsemap("probe", with_a_role(), *pair.workloads).code == 0
    published = (str(each.params) for each in world.calls if each.operation == "PutEvents")
    assert not any("primary" in each for each in published)


def test_doctor_suggests_exclusive_until_two_have_passed_together(world, pair, pulsemap):
    words = "only one member of Service web at a time has passed primary"
    world.run(61)
    assert words in pulsemap("doctor").words
    pair.primaries = {"web-1", "web-2"}
    world.run(130)
    pair.primaries = {"web-1"}
    world.run(11)
    assert words not in pulsemap("doctor").words


def test_doctor_and_the_page_show_two_primaries(world, pair, pulsemap):
    world.apply(*sinks(requires=["primary"], exclusive=True))
    pair.primaries = {"web-1", "web-2"}
    world.run(11)
    assert members(world) == ["web-1"]
    words = "TwoPrimaries: web-1 holds the sink, and web-2 claims to be the primary"
    doctor, page = pulsemap("doctor"), pulsemap("status", "--html").words
    assert (doctor.code, words in doctor.words, words in page) == (1, True, True)
    assert "have two primaries" in page


def test_nothing_puts_a_replica_in(world, pair, pulsemap):
    pair.silent = {"web-1", "web-2"}
    world.run(61)
    pulsemap("freeze", "--put-back")
    assert "no pin puts it into Service web" in " ".join(pulsemap("pin", "web-2").err.split())
    world.run(61)
    assert members(world) == ["web-1"]


def test_the_old_primary_leaves_once_the_new_one_has_joined(world, pair, pulsemap):
    pair.primaries = set()
    world.run(21)
    assert members(world) == ["web-1"]
    assert "no selected workload is in service to take its place" in pulsemap("status").words
    world.calls.clear()
    pair.primaries = {"web-2"}
    world.run(11)
    assert members(world) == ["web-2"]
    calls = [each.operation for each in world.calls if each.operation.endswith("egisterTargets")]
    assert calls == ["RegisterTargets", "DeregisterTargets"]


def test_a_check_with_a_typo_removes_nothing(world, pair):
    world.apply(with_a_role(http={"url": "/primary", "expect": {"body": "typo"}}))
    world.run(61)
    assert members(world) == ["web-1"]
    assert [each["traffic"] for each in world.status("Service")["members"]] == ["in", "out"]


def test_a_dry_run_shows_who_is_left_out(world, servers, pulsemap):
    pair = Pair(servers)
    world.apply(with_a_role(), *pair.workloads, *sinks())
    assert members(world) == ["web-1", "web-2"]
    planned = pulsemap("apply", "--dry-run", *sinks(requires="primary")).words
    assert "Service web deregister web-2 the sink requires primary" in planned


def test_a_check_that_a_sink_requires_cannot_be_taken_away(world, pair, pulsemap):
    for result in pulsemap("apply", checks()), pulsemap("delete", "healthchecks", "web"):
        assert result.code
        assert "web requires the check primary" in " ".join(result.err.split())


def check(**fields):
    return [checks(**fields), workload("web-1", 3306)]


def expecting(**expect):
    return check(http={"url": "/", "expect": expect})


LOGIN = {"user": "a"}


@pytest.mark.parametrize(
    ("documents", "words"),
    [
        (
            [with_a_role(), document("TargetGroup", "a", requires=["primery"])],
            "there is no check named primery. Did you mean 'primary'?",
        ),
        ([with_a_role(deregisterCriticalAfter="1h")], "makes no workload critical"),
        (check(redis={"password": "hunter2"}), "a password is never written in a manifest"),
        (check(redis={"role": "master"}), "Use one of: primary, replica"),
        (check(postgres={}), "user"),
        (check(mysql=LOGIN | {"expect": "1"}), "there is no query to compare this with"),
        (check(mysql=LOGIN | {"role": "primary", "maxLag": "5s"}), "a primary has no lag"),
        (check(postgres={"user": {"secretRef": {"nam": "a"}}}), "Did you mean 'name'?"),
        (expecting(json="healthy != false"), "Write `false`, in backticks"),
        (check(dns={"name": "a", "expect": ["b.test"]}), "an A record holds an IPv4 address"),
        (expecting(json="status = 'UP'"), "this is not a JMESPath expression"),
        (expecting(json='status == "UP"'), "text in double quotes names a field"),
        (expecting(json="lenght(a) > `1`"), "Did you mean 'length'?"),
        (expecting(json="length(a, b)"), "length is given 2 arguments"),
        (expecting(json="[@, @]"), "builds a new value"),
        (expecting(json="!" * 999 + "a"), "this is not a JMESPath expression"),
        (expecting(bodyRegex="(?<=a)b"), "this is not a regular expression"),
        (expecting(bodyRegex=".{1000}"), "too large"),
        (expecting(status=["399-200"]), "'399-200' is not a status or a range"),
        (expecting(status=["1xx"]), "'1xx' is not a status or a range"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_with_its_line(pulsemap, documents, words):
    result = pulsemap("validate", *documents)
    assert (result.code, "hunter2" in result.err) == (2, False)
    assert words in " ".join(result.err.split())
    assert re.search(r"m\.yaml:\d+", result.err)


@pytest.mark.parametrize(
    ("tls", "words"),
    [({}, "RDS refuses a login without TLS"), ({"useTls": True}, "RDS has a CA of its own")],
)
def test_a_check_that_a_default_rds_would_fail_gets_a_notice(pulsemap, tls, words):
    login = {"user": {"secretRef": {"name": "rds!db-1", "key": "username"}}, "tls": tls}
    address = "db.c0.us-east-1.rds.amazonaws.com:5432"
    result = pulsemap("validate", *check(postgres=login | {"address": address}))
    assert (result.code, words in " ".join(result.err.split())) == (0, True)


def test_a_bare_tcp_check_of_mysqls_port_gets_a_notice(pulsemap):
    assert "blocks the prober" in pulsemap("validate", *check(tcp={})).err
    assert pulsemap("validate", *check(mysql=LOGIN)).err == ""
