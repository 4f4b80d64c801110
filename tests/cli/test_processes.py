"""`demo` and `dev` as users run them: in a process of their own, on the real clock."""

import os
import subprocess

import pytest

from pulsemap.cli.demo import Witness
from pulsemap.cli.options import Failed
from pulsemap.local.web import WebServer
from pulsemap.model.resource import Ref
from tests.support.cloud import WEB, Cloud, web_checks
from tests.support.dev import PULSEMAP, running_dev
from tests.support.documents import checks, document, sinks, workload
from tests.support.waiting import eventually
from tests.support.world import OUT, SERVING


@pytest.mark.e2e
def test_the_demo_tells_its_story_whatever_the_environment_holds(servers):
    trap = f"http://127.0.0.1:{servers.http(b'')}"
    hostile = {
        "AWS_PROFILE": "production",
        "AWS_REGION": "eu-west-1",
        "AWS_USE_FIPS_ENDPOINT": "true",
        "AWS_ENDPOINT_URL": trap,
        "AWS_ENDPOINT_URL_DYNAMODB": trap,
        "http_proxy": trap,
        "NO_PROXY": "",
        "no_proxy": "",
    }
    done = subprocess.run(
        [*PULSEMAP, "demo"], env=os.environ | hostile, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
    rows = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("web-2 ")]
    assert rows == ["HEALTHY", "UNHEALTHY", "HEALTHY"]
    assert servers.requests == []


def test_the_demo_fails_when_a_step_does_not_happen(site):
    witness = Witness(site.aws, site.ids, {"web-1": site.servers["web-1"].port})
    with pytest.raises(Failed, match="web-1 should have become UNHEALTHY"):
        witness.expect({"web-1": OUT}, patience=0)


@pytest.mark.e2e
@pytest.mark.parametrize("zones", [[], ["--zones", "a,b,c"]], ids=["one prober", "three zones"])
def test_dev_serves_boto3_and_ends_cleanly(tmp_path, servers, zones):
    web = {name: WebServer() for name in ("web-1", "web-2")}
    for server in web.values():
        servers.callback(server.stop)
    ports = {name: server.port for name, server in web.items()}
    documents = [checks(interval="1s"), *sinks(), *(workload(*each) for each in ports.items())]
    with running_dev(tmp_path, documents, *zones) as dev:
        aws = dev.aws
        ids = {
            "Service": aws.cloudmap.list_services()["Services"][0]["Id"],
            "ELB": "web",
            "TargetGroup": aws.elbv2.describe_target_groups()["TargetGroups"][0]["TargetGroupArn"],
        }
        witness = Witness(aws, {Ref(kind, "", ""): id_ for kind, id_ in ids.items()}, ports)
        witness.expect({"web-1": SERVING, "web-2": SERVING})
        web["web-1"].stop()
        witness.expect({"web-1": OUT, "web-2": SERVING})
    assert "Service web: take out web-1" in dev.out


@pytest.mark.e2e
def test_dev_follows_instances_that_boto3_launches_and_terminates(tmp_path, servers):
    with running_dev(tmp_path, [document("Node", "unused", address="127.0.0.1")]) as dev:
        cloud = Cloud(dev.aws.client, servers)
        ids, group = cloud.launch(4), document("TargetGroup", "web", workloads=WEB)
        dev.apply(cloud.discovery(), web_checks(interval="1s"), group, cloud.record_set())
        (created,) = cloud.elbv2.describe_target_groups()["TargetGroups"]

        def traffic():
            return cloud.targets(created["TargetGroupArn"]), cloud.values()

        eventually(traffic, (cloud.at(*ids),) * 2, 90)
        cloud.upsert(*cloud.values(), "192.0.2.1")
        cloud.servers[ids[0]].stop()
        eventually(traffic, (cloud.at(*ids[1:]), [*cloud.at(*ids[1:]), "192.0.2.1"]), 90)
        cloud.ec2.terminate_instances(InstanceIds=ids[1:2])
        eventually(traffic, (cloud.at(*ids[2:]), [*cloud.at(*ids[2:]), "192.0.2.1"]), 90)
        listed = dev.run("get", "workloads").stdout
        assert [each in listed for each in ids] == [True, False, True, True]
