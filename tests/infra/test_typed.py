"""The construct's typed arguments, as another CDK app uses them."""

import os
import re
import subprocess
import sys

import pytest

from pulsemap.manifests.app import MANIFEST_KINDS
from pulsemap.model.base import Invalid
from tests.support.documents import document
from tests.support.files import ROOT

(EXAMPLE,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
NO_BUNDLE = {"aws:cdk:bundling-stacks": []}


@pytest.fixture
def new_stack():
    from aws_cdk import App, Stack

    return lambda: Stack(App(context=NO_BUNDLE), "Theirs")


def template_of(stack):
    from aws_cdk.assertions import Template

    return Template.from_stack(stack)


def test_the_readmes_example_passes_mypy_and_a_mistake_does_not(tmp_path):
    (tmp_path / "right.py").write_text(EXAMPLE)
    (tmp_path / "wrong.py").write_text(EXAMPLE.replace("health_checks=", "checks="))
    # With the project's strict settings and the cache of `make lint`, which spares it the CDK.
    mypy = [sys.executable, "-m", "mypy", *tmp_path.glob("*.py")]
    environment = os.environ | {"MYPYPATH": str(tmp_path)}
    said = subprocess.run(mypy, cwd=ROOT, env=environment, capture_output=True, text=True).stdout
    assert set(re.findall(r"(\w+)\.py:\d+: error", said, re.MULTILINE)) == {"wrong"}, said
    assert 'Unexpected keyword argument "checks"' in said


def test_the_readmes_example_synthesizes_and_admits_the_prober():
    made = {}
    exec(EXAMPLE.replace("App()", f"App(context={NO_BUNDLE})"), made)
    template, prober = template_of(made["stack"]), made["health"].security_group.security_group_id
    template.resource_count_is("AWS::ElasticLoadBalancingV2::TargetGroup", 1)
    rule = {"FromPort": 8080, "SourceSecurityGroupId": made["stack"].resolve(prober)}
    template.has_resource_properties("AWS::EC2::SecurityGroupIngress", rule)


def test_typed_objects_with_tokens_and_durations_give_what_dicts_give(new_stack):
    from aws_cdk import CfnParameter, Duration

    import pulsemap_cdk as pm

    def typed(address):
        check = pm.HealthCheck(name="up", tcp=pm.TcpCheck(), interval=Duration.minutes(2))
        checks = pm.HealthChecksSpec(workloads=pm.Selector(names=["a"]), health_checks=[check])
        name, place = pm.Metadata(name="a"), pm.WorkloadSpec(address=address, ports={"p": 1})
        return [pm.Workload(metadata=name, spec=place), pm.HealthChecks(metadata=name, spec=checks)]

    def plain(address):
        check = {"name": "up", "tcp": {}, "interval": "2m"}
        return [
            document("Workload", "a", address=address, ports={"p": 1}),
            document("HealthChecks", "a", workloads={"names": ["a"]}, healthChecks=[check]),
        ]

    def synthesized(manifests):
        address = CfnParameter(stack := new_stack(), "Address").value_as_string
        pm.Pulsemap(stack, "Health", manifests=manifests(address))
        return template_of(stack).to_json()

    assert synthesized(typed) == synthesized(plain)


def test_a_typed_app_with_a_token_gives_what_its_parts_give(new_stack):
    from aws_cdk import CfnParameter

    import pulsemap_cdk as pm

    def synthesized(manifests):
        zone = CfnParameter(stack := new_stack(), "Zone").value_as_string
        pm.Pulsemap(
            stack, "Health", manifests=manifests(zone), hosted_zone_ids=[zone], record_names=["*"]
        )
        return template_of(stack).to_json()

    def typed(zone):
        record = pm.AppSink(record_set=pm.RecordSetSpec(hosted_zone_id=zone, name="a.io"))
        spec = pm.AppSpec(workloads=pm.Selector(names=["a"]), sinks=[record])
        return [pm.App(metadata=pm.Metadata(name="a"), spec=spec)]

    def parts(zone):
        return [
            document("RecordSet", "a", hostedZoneId=zone, name="a.io", workloads={"names": ["a"]})
        ]

    assert synthesized(typed) == synthesized(parts)


def test_every_kind_is_exported():
    import pulsemap_cdk as pm

    assert set(MANIFEST_KINDS.values()) <= {getattr(pm, name) for name in pm.__all__}


def test_it_takes_a_topic_and_an_architecture(new_stack):
    from aws_cdk import aws_lambda, aws_sns

    from pulsemap_cdk import Pulsemap

    arn = "arn:aws:sns:us-east-1:123456789012:pager"
    topic = aws_sns.Topic.from_topic_arn(stack := new_stack(), "Pager", arn)
    health = Pulsemap(stack, "H", alarm_topic=topic, architecture=aws_lambda.Architecture.X86_64)
    template = template_of(stack)
    template.all_resources_properties("AWS::CloudWatch::Alarm", {"AlarmActions": [arn]})
    template.all_resources_properties("AWS::Lambda::Function", {"Architectures": ["x86_64"]})
    template.resource_count_is("AWS::SNS::Topic", 1)
    with pytest.raises(Invalid, match="in no VPC"):
        health.connections.allow_to_any_ipv4(None)
