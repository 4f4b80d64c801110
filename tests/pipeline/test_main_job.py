"""The real handlers on the embedded AWS, against real servers."""

from tests.support.documents import checks, document, sinks, workload
from tests.support.world import GONE, OUT, SERVING

ALL = ["web-1", "web-2", "web-3", "web-4"]


def test_a_failing_server_leaves_every_sink_and_returns(site):
    assert site.view() == dict.fromkeys(ALL, SERVING)
    site.servers["web-2"].stop()
    site.run(5)
    assert site.serving() == ALL, "one failure is below the threshold"
    site.run(7)
    assert site.view() == {**dict.fromkeys(ALL, SERVING), "web-2": OUT}
    assert site.status("Workload", "web-2")["health"] == "HEALTH_CRITICAL"

    site.servers["web-2"].start()
    site.run(11)
    assert site.serving() == ALL


def test_the_floor_holds_and_all_critical_fails_open(site):
    for name in ALL[:3]:
        site.servers[name].stop()
    site.run(11)
    assert site.serving() == ["web-1", "web-4"]
    members = site.status("TargetGroup")["members"]
    assert [each["traffic"] for each in members] == ["held", "out", "out", "in"]
    assert members[0]["why"].startswith("the floor is 2 of 4 members; ready: GET http://")

    site.servers["web-4"].stop()
    site.run(11)
    assert site.serving() == ALL
    assert site.status("Service")["failedOpen"]
    assert site.metric("FailedOpen")[-1] == 1


def test_a_server_that_never_passed_gets_no_traffic(site):
    port = site.start("web-5")
    site.servers["web-5"].stop()
    site.apply(workload("web-5", port))
    site.run(11)
    assert site.view()["web-5"] == GONE


def test_a_new_workload_is_probed_at_once(world):
    world.open_shop(1, checks(interval="1h"))
    world.apply(workload("web-2", world.start("web-2")))
    assert world.serving() == ["web-1", "web-2"]


def test_a_deleted_workload_leaves_at_once_with_its_statuses(site):
    site.delete("Workload", "web-3")
    site.run(2)
    assert site.view()["web-3"] == GONE
    assert [status.owner for status in site.table.statuses.values()] == ["web-1", "web-2", "web-4"]


def test_a_workload_that_moves_takes_its_registrations_along(site):
    old = site.servers["web-1"].port
    new = site.start("web-1")
    site.apply(workload("web-1", new))
    site.run(2)
    instance = site.aws.cloudmap.get_instance(ServiceId=site.id_of("Service"), InstanceId="web-1")
    assert instance["Instance"]["Attributes"]["AWS_INSTANCE_PORT"] == str(new)
    targets = site.aws.elbv2.describe_target_health(TargetGroupArn=site.id_of("TargetGroup"))
    ports = {each["Target"]["Port"] for each in targets["TargetHealthDescriptions"]}
    assert (new in ports, old in ports) == (True, False)


def test_a_definition_that_never_passed_removes_and_blocks_nothing(site):
    site.apply(
        checks("typo", "web-1", tcp={"address": "127.0.0.1:${port}", "expect": "x"}, timeout=0.2)
    )
    site.run(11)
    assert site.status("Workload", "web-1")["health"] == "HEALTH_CRITICAL"
    assert site.serving() == ALL
    site.apply(workload("web-10", site.start("web-10")))
    assert "web-10" in site.serving()


def test_a_selector_edited_to_match_nothing_empties_no_sink(site):
    site.apply(*sinks(workloads={"prefixes": ["wbe-"]}))
    assert site.serving() == ALL


def test_a_pushed_status_acts_at_once(site):
    site.apply(
        document("HealthStatus", "patching", owner="web-1", type="ops", status="maintenance")
    )
    assert site.serving() == ALL[1:]
    site.delete("HealthStatus", "patching")
    assert site.serving() == ALL


def test_each_check_has_one_schedule(site):
    def schedules():
        found = site.aws.scheduler.list_schedules(GroupName="pulsemap")["Schedules"]
        return sorted(each["Name"].rpartition("-")[0] or each["Name"] for each in found)

    site.apply(checks("port", tcp={}))
    assert schedules() == ["check-default.port.ready", "check-default.web.ready", "sweep"]
    site.delete("HealthChecks", "port")
    assert schedules() == ["check-default.web.ready", "sweep"]
    assert {status.check for status in site.table.statuses.values()} == {"default/web/ready"}
