import pytest

from tests.support.documents import checks, document, sinks, workload

SLOW = checks(interval="30s", failuresBeforeCritical=1, deregisterCriticalAfter="10m")


@pytest.fixture
def site(world):
    world.open_shop(4, SLOW)
    return world


def fail(site, *names, minutes=0.5):
    for name in names:
        site.servers[name].stop()
    site.skip(minutes)


def test_pulled_by_name_address_or_instance_and_after_recovery(pulsemap, site, monkeypatch):
    fail(site, "web-2", minutes=4.5)
    monkeypatch.setenv("COLUMNS", "80")
    result = pulsemap("why", "web-2")
    assert result.code == 1
    for words in (
        "Workload web-2 is critical for 4m, since 2027-",
        "pulsemap took it out of traffic.",
        "/healthz: connection refused",
        "After a failed probe it is critical",
        *(
            f"{kind} web: out; told to take out 4m ago"
            for kind in ("ELB", "Service", "TargetGroup")
        ),
        "2 passing probes in a row of ready, which runs every 30s",
    ):
        assert words in result.words
    lines = result.out.splitlines()
    assert (len(lines) <= 24, max(map(len, lines)) <= 80) == (True, True)
    for other in (f"127.0.0.1:{site.servers['web-2'].port}", "i-00000000000000002"):
        assert pulsemap("why", other).out == result.out
    assert pulsemap("why", "127.0.0.1").out.startswith(result.out)

    site.servers["web-2"].start()
    site.skip(minutes=2)
    result = pulsemap("why", "web-2")
    assert result.code == 0
    assert "It is in traffic. pulsemap last took it out 6m ago: ready: GET" in result.words


def test_it_needs_only_to_read(pulsemap, site, monkeypatch):
    seen, call = set(), site.aws.dynamodb.__class__.__mro__[1]._make_api_call

    def spy(client, operation, params):
        seen.add(operation)
        return call(client, operation, params)

    monkeypatch.setattr("botocore.client.BaseClient._make_api_call", spy)
    for command in (["why", "web-1"], ["status"], ["history"]):
        assert pulsemap(*command).code == 0
    assert seen == {"DescribeStacks", "Query"}


def test_we_did_not_pull_it(pulsemap, site):
    assert "pulsemap did not pull it" in pulsemap("why", "web-1").words
    site.apply(*sinks(mode="gate"))
    site.aws.elb.deregister_instances_from_load_balancer(
        LoadBalancerName="web", Instances=[{"InstanceId": "i-00000000000000001"}]
    )
    site.skip(minutes=1)
    words = pulsemap("why", "web-1").words
    assert "pulsemap did not pull it, but it is not in every sink" in words
    assert "ELB web: out; healthy, but not in the sink" in words
    assert "pulsemap is not keeping it out" in pulsemap("why", "10.9.9.9").err


def test_failing_but_held(pulsemap, site):
    fail(site, "web-1", "web-2")
    fail(site, "web-3")
    words = pulsemap("why", "web-3").words
    assert "Failing, but held" in words
    assert "Service web: held; the floor is 2 of 4 members" in words
    assert "Service web: held: the floor is 2" in pulsemap("history", "web-3").words


def test_observed_only(pulsemap, site):
    site.apply(*sinks(mode="observe"))
    fail(site, "web-1")
    words = pulsemap("why", "web-1").words
    assert "Observed only: pulsemap has changed nothing" in words
    assert "ELB web: in; observed only, would take out" in words


def test_not_probed_for_nine_minutes(pulsemap, site):
    site.skip(minutes=0.5)
    site.lose = lambda delivery: delivery.function == "probe"
    site.skip(minutes=9)
    words = pulsemap("why", "web-1").words
    assert "Not probed for 9m" in words
    assert "pulsemap doctor" in words


def test_after_reaping_and_after_deletion(pulsemap, site):
    fail(site, "web-2", minutes=12)
    (answer,) = pulsemap("why", "web-2", "--json").json
    assert answer["verdict"].startswith("reaped for ")
    assert answer["remedies"] == ["pulsemap revive web-2, or registering it again."]
    assert "connection refused" in answer["checks"][0]["output"]
    assert {each["told"]["what"] for each in answer["sinks"]} == {"take out", "deregister"}
    pulsemap("delete", "workload", "web-2")
    site.settle()
    words = pulsemap("why", "web-2").words
    assert "web-2 is gone" in words
    assert "deleted by user/moto" in words


def test_a_typo_a_push_a_node_and_a_refusal(pulsemap, site):
    site.apply(checks("typo", http={"url": "/", "expect": {"status": [418]}}))
    site.run(11)
    assert "has never passed anywhere removes nothing" in pulsemap("why", "web-1").words
    site.delete("HealthChecks", "typo")

    node = document("Node", "host", address="127.0.0.1")
    site.apply(node, workload("web-1", site.servers["web-1"].port, node="host"))
    pulsemap("push", "--node", "host", "disk", "critical", "--output", "full")
    with site.refusing(lambda call: call.operation == "DeregisterTargets", "AccessDenied"):
        site.settle()
    words = pulsemap("why", "web-1").words
    assert "critical node disk: full" in words
    assert "pulsemap push --node host disk passing" in words
    assert "told to take out 0s ago, and refused: AccessDenied" in words
    assert "Node host is critical" in pulsemap("why", "host").words
