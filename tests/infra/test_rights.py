"""The rights against IAM's quotas, and against what other services' guides require."""

import json
import re

import pytest

from pulsemap.model.base import Invalid
from tests.support.documents import checks, document
from tests.support.iam import listed

NETWORK = {"vpcId": "vpc-0123abcd", "subnetIds": "subnet-0123abcd"}
# The longest that a target group can have.
ARN = "arn:aws-us-gov:elasticloadbalancing:us-gov-west-1:123456789012:targetgroup/{:032}/{:016}"


def of_sync(stack, type_):
    found = stack.of_type(type_).items()
    return {
        id_: each["Properties"]["PolicyDocument"]
        for id_, each in found
        if "SyncRole" in str(each["Properties"]["Roles"])
    }


def size(policy):
    text = json.dumps(policy, separators=(",", ":"))
    reference = r'\{"Fn::Join":.*?\]\]\}|\{"(Fn::GetAtt|Ref)":.*?\}'
    return len(re.sub(reference, '"' + "x" * 124 + '"', text))


def groups(numbers):
    return [document("TargetGroup", f"g{n}", arn=ARN.format(n, n)) for n in numbers]


def test_200_adopted_sinks_are_named_and_fit_while_a_deploy_replaces_them_all(synth):
    dns = {"dnsConfig": {"dnsRecords": [{"type": "A"}]}}
    others = [document("ELB", "e", adopt=True), document("TargetGroup", "own")]
    for n in range(12):
        others += [
            document("CloudMapNamespace", f"n{n}", type="PrivateDNS"),
            document("Service", f"s{n}", namespaceRef={"name": f"n{n}"}, **dns),
        ]
    stack = synth(*groups(range(200)), *others, **NETWORK)
    managed = of_sync(stack, "ManagedPolicy")
    statements = [each for policy in managed.values() for each in policy["Statement"]]
    named = [arn for each in statements for arn in listed(each["Resource"])]
    assert all(ARN.format(n, n) in named for n in range(200))
    assert "*" not in str(named)
    assert max(map(size, managed.values())) <= 6144
    assert sum(map(size, of_sync(stack, "Policy").values())) <= 10_240

    after = of_sync(synth(*groups(range(1, 201)), **NETWORK), "ManagedPolicy")
    assert len(managed | after) <= 10
    # CloudFormation would take a right from a policy that stays before its sink was let go.
    assert all(managed[id_] == after[id_] for id_ in managed.keys() & after.keys())


def test_a_sinks_settings_replace_no_policy(synth):
    (group,) = groups([1])
    before = of_sync(synth(group), "ManagedPolicy")
    group["spec"] |= {"mode": "gate", "workloads": {"names": ["a"]}}
    assert of_sync(synth(group), "ManagedPolicy") == before != {}


def test_more_sinks_than_a_role_can_name_fail_the_synth(synth):
    with pytest.raises(Invalid, match="no room for the rights to 230 sinks"):
        synth(*groups(range(230)))


@pytest.mark.parametrize(
    ("sink", "needed"),
    [
        (
            document("TargetGroup", "web"),
            "Instances InternetGateways NetworkInterfaces Subnets Vpcs",
        ),
        (
            document("ELB", "web", adopt=True),
            "Instances ClassicLinkInstances SecurityGroups AccountAttributes VpcClassicLink",
        ),
    ],
)
def test_sync_has_the_ec2_rights_that_load_balancing_asks_for(synth, sink, needed):
    granted = set(re.findall(r"ec2:Describe(\w+)", str(of_sync(synth(sink, **NETWORK), "Policy"))))
    assert granted == set(needed.split())


def evaluate(value, given):
    """CloudFormation's intrinsic functions, with `given` as the value of each reference."""
    if isinstance(value, list):
        return [evaluate(each, given) for each in value]
    if not isinstance(value, dict):
        return value
    ((function, argument),) = value.items()
    if function == "Ref":
        pseudo = {"AWS::Partition": "aws", "AWS::Region": "r", "AWS::AccountId": "1"}
        return pseudo.get(argument, given)
    first, second = evaluate(argument, given)
    if function == "Fn::Select":
        return second[first]
    return first.join(second) if function == "Fn::Join" else second.split(first)


OWN, THEIRS = "arn:aws:secretsmanager:r:1:secret:", "arn:aws:secretsmanager:r:2:secret:"


@pytest.mark.parametrize(
    ("source", "value", "arn"),
    [
        ("parameter", "prod/key", f"{OWN}prod/key"),
        ("parameter", f"{THEIRS}key-AbCdEf", f"{THEIRS}key-AbCdEf"),
        ("secret_arn", f"{OWN}key-AbCdEf", f"{OWN}key-AbCdEf"),
        ("secret_name", f"{OWN}Secret-1a2b-AbCdEf", f"{OWN}Secret-1a2b"),
        ("parameter", "rds!db-0123", f"{OWN}rds!db-0123"),
        ("partial_arn", None, f"{OWN}by-name"),
    ],
)
def test_a_token_may_be_a_secrets_name_or_either_kind_of_arn(source, value, arn):
    from aws_cdk import App, CfnParameter, Stack, assertions
    from aws_cdk.aws_secretsmanager import Secret

    from pulsemap_cdk import Pulsemap

    stack = Stack(App(context={"aws:cdk:bundling-stacks": []}), "Theirs")
    secret = Secret(stack, "Secret")
    token = {
        "parameter": CfnParameter(stack, "Key").value_as_string,
        "partial_arn": Secret.from_secret_name_v2(stack, "Named", "by-name").secret_arn,
    }.get(source) or getattr(secret, source)
    http = {"url": "/", "header": {"X-Key": {"secretRef": {"name": token}}}}
    Pulsemap(stack, "Health", manifests=checks(http=http))
    policies = assertions.Template.from_stack(stack).find_resources("AWS::IAM::Policy").values()
    statements = (s for e in policies for s in e["Properties"]["PolicyDocument"]["Statement"])
    (granted,) = (each for each in statements if "secretsmanager:" in str(each["Action"]))
    assert sorted(evaluate(granted["Resource"], value)) == [arn, f"{arn}-??????"]
