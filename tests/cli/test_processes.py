"""`demo` and `dev` as users run them: in a process of their own, on the real clock."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pulsemap.cli import demo
from pulsemap.cli.options import Failed
from pulsemap.local.web import WebServer
from pulsemap.model.resource import Ref
from tests.support.cloud import WEB, Cloud, web_checks
from tests.support.dev import PULSEMAP, running_dev
from tests.support.documents import checks, document, sinks, workload
from tests.support.files import ROOT
from tests.support.ports import free_port
from tests.support.waiting import eventually
from tests.support.witness import Witness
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
        [*PULSEMAP, "demo"], env=os.environ | hostile, capture_output=True, text=True, timeout=600
    )
    assert (done.returncode, done.stderr) == (0, "")
    failure, rollout = (map(int, each) for each in re.findall(r"(?m) (\d+) +(\d+)$", done.stdout))
    sent, lost = failure
    assert 0 < lost < sent / 3
    sent, lost = rollout
    assert (sent > 1000, lost) == (True, 0)
    assert servers.requests == []


@pytest.mark.integration
def test_the_demo_fails_when_a_step_does_not_happen(monkeypatch):
    monkeypatch.setattr(
        demo,
        "EXAMPLE",
        demo.EXAMPLE.replace("{url: /healthz}", "{url: 'https://${address}:8080/'}"),
    )
    monkeypatch.setattr(demo, "_PATIENCE", 5)
    with pytest.raises(Failed, match="waited 5s for all three to join"):
        demo.demo()


@pytest.mark.parametrize(
    "page", ["README.md", "docs/auto-scaling.md", "examples/discovery/auto-scaling.yaml"]
)
def test_the_demo_runs_the_first_example(page):
    text = (ROOT / page).read_text()
    assert text.split("```yaml\n")[:2][-1].partition("```")[0] == demo.EXAMPLE


@pytest.mark.e2e
@pytest.mark.parametrize("zones", [[], ["--zones", "a,b,c"]], ids=["one prober", "three zones"])
def test_dev_serves_boto3_and_ends_cleanly(tmp_path, servers, zones):
    web = {name: WebServer(port=free_port()) for name in ("web-1", "web-2")}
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
        eventually(witness.view, {"web-1": SERVING, "web-2": SERVING}, 90)
        web["web-1"].stop()
        eventually(witness.view, {"web-1": OUT, "web-2": SERVING}, 90)
    assert "Service web: take out web-1" in dev.out


@pytest.mark.e2e
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux takes a thread's id for a signal.")
def test_dev_ends_whichever_thread_receives_ctrl_c(tmp_path):
    with running_dev(tmp_path, [document("Node", "idle", address="127.0.0.1")]) as dev:
        assert "idle" in dev.run("get", "nodes").stdout
        _main, another, *_ = Path(f"/proc/{dev.pid}/task").iterdir()
        dev.pid = int(another.name)
    assert dev.out.endswith("stopped\n")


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
