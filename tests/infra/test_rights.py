"""The rights against IAM's quotas, and against what other services' guides require."""

import json
import re

import pytest

from pulsemap.model.base import Invalid
from tests.support.documents import app, checks, document, parsed
from tests.support.iam import GROUP, Policies, Request, listed, on_a_record_set, tagged

NETWORK = {"vpcId": "vpc-0123abcd", "subnetIds": "subnet-0123abcd"}
# The longest that a target group can have.
ARN = "arn:aws-us-gov:elasticloadbalancing:us-gov-west-1:123456789012:targetgroup/{:032}/{:016}"


def policies_of(stack, type_, role="SyncRole"):
    found = stack.of_type(type_).items()
    return {
        id_: each["Properties"]["PolicyDocument"]
        for id_, each in found
        if role in str(each["Properties"]["Roles"])
    }


LONGEST = {
    "AWS::Partition": "aws-us-gov",
    "AWS::Region": "ap-southeast-10",
    "AWS::AccountId": "1" * 12,
}


def size(policy):
    """Counts a reference to a resource as the longest ARN, or inside an ARN as a long id."""

    def filled(value, unknown="x" * 124):
        if isinstance(value, list):
            return [filled(each, unknown) for each in value]
        if not isinstance(value, dict):
            return value
        if "Fn::Join" in value:
            return "".join(filled(value["Fn::Join"][1], "x" * 32))
        if value.keys() & {"Ref", "Fn::GetAtt"}:
            return LONGEST.get(
                value.get("Ref"), "Pulsemap" if "StackName" in str(value) else unknown
            )
        return {key: filled(each) for key, each in value.items()}

    return len(json.dumps(filled(policy), separators=(",", ":")))


def groups(numbers):
    return [document("TargetGroup", f"g{n}", arn=ARN.format(n, n)) for n in numbers]


def namespaces(number):
    dns = {"dnsConfig": {"dnsRecords": [{"type": "A"}]}}
    for n in range(number):
        yield document("CloudMapNamespace", f"n{n}", type="PrivateDNS")
        yield document("Service", f"s{n}", namespaceRef={"name": f"n{n}"}, **dns)


def test_200_adopted_sinks_are_named_and_fit_while_a_deploy_replaces_them_all(synth):
    others = [document("ELB", "e", adopt=True), document("TargetGroup", "own"), *namespaces(12)]
    stack = synth(*groups(range(200)), *others, **NETWORK)
    managed = policies_of(stack, "ManagedPolicy")
    statements = [each for policy in managed.values() for each in policy["Statement"]]
    named = [arn for each in statements for arn in listed(each["Resource"])]
    assert all(ARN.format(n, n) in named for n in range(200))
    assert "*" not in str(named)
    assert max(map(size, managed.values())) <= 6144
    assert sum(map(size, policies_of(stack, "Policy").values())) <= 10_240

    after = policies_of(synth(*groups(range(1, 201)), **NETWORK), "ManagedPolicy")
    assert len(managed | after) <= 10
    # CloudFormation would take a right from a policy that stays before its sink was let go.
    assert all(managed[id_] == after[id_] for id_ in managed.keys() & after.keys())


def fits(stack):
    """Whether the roles keep within IAM's quotas, also beside the policies of an earlier deploy."""
    for role in ("SyncRole", "DiscoverRole"):
        managed, inline = (policies_of(stack, each, role) for each in ("ManagedPolicy", "Policy"))
        assert max(map(size, managed.values()), default=0) <= 6144
        assert len(managed) <= 5
        assert sum(map(size, inline.values())) <= 10_240
    return len(stack.template["Resources"]) <= 500


def test_60_apps_fit_one_deploy(synth):
    assert fits(synth(*map(app, range(60)), **NETWORK))


def test_one_template_that_names_no_app_has_the_rights_to_61(synth):
    stack = synth(hostedZoneIds="Z0123456789", recordNames="*.corp.internal", **NETWORK)
    policies = Policies(stack)
    assert "app-" not in json.dumps(stack.template)
    for n in range(61):
        source, _, group, record = parsed(app(n))
        name = source.spec.auto_scaling.group_name
        hook = Request("autoscaling:PutLifecycleHook", GROUP.replace("shop", name))
        removal = Request("elasticloadbalancing:DeregisterTargets", group.spec.arn)
        assert policies.allows("discover", tagged(hook, "Pulsemap"))
        assert policies.allows("sync", tagged(removal, "Pulsemap"))
        assert policies.allows("sync", change(record.spec.hosted_zone_id, record.spec.name))


def test_a_declared_sink_and_group_are_named_in_their_own_region(synth):
    there = {"region": "eu-west-1"}
    source = document("Discovery", "a", autoScaling={"groupName": "shop", "drain": 60}, **there)
    policies = Policies(synth(source, document("ELB", "a", adopt=True, **there)))
    elb = "arn:aws:elasticloadbalancing:us-east-1:123456789012:loadbalancer/a"
    for function, action, arn in [
        ("sync", "elasticloadbalancing:RegisterInstancesWithLoadBalancer", elb),
        ("discover", "autoscaling:PutLifecycleHook", GROUP),
    ]:
        assert policies.allows(function, Request(action, arn.replace("us-east-1", "eu-west-1")))
        assert not policies.allows(function, Request(action, arn))


def test_200_record_sets_fit_one_deploy_and_each_is_named(synth):
    names = {f"service-number-{n}.eu.corp.internal": f"Z{n % 8:020}" for n in range(200)}
    stack = synth(*(document("RecordSet", k, hostedZoneId=v, name=k) for k, v in names.items()))
    assert fits(stack)
    policies = Policies(stack)
    assert all(policies.allows("sync", change(zone, name)) for name, zone in names.items())
    assert not policies.allows("sync", change(f"Z{1:020}", "service-number-0.eu.corp.internal"))


def test_the_longest_lists_of_grants_fit(synth):
    longest = {
        "hostedZoneIds": [f"Z{n:012}" for n in range(35)],
        "recordNames": [f"*.team{n:02}.corp" for n in range(57)],
        "assumeRoles": [f"arn:aws:iam::{n:012}:role/dns" for n in range(34)],
        "ecsClusters": [f"cluster{n:02}" for n in range(30)],
    }
    stack = synth(**longest)
    assert fits(stack)
    assert max(size(each["EventPattern"]) for each in stack.properties("Rule")) <= 2048
    assert fits(synth(*namespaces(5), **longest, **NETWORK))
    assert fits(synth(*namespaces(20), **NETWORK))
    with pytest.raises(Invalid, match="do not fit beside 20 DNS namespaces"):
        synth(*namespaces(20), **longest, **NETWORK)
    for key, entries in longest.items():
        with pytest.raises(Invalid, match=f"{key} has"):
            synth(**longest | {key: entries * 2})


def change(zone, name, type_="A"):
    return on_a_record_set("route53:ChangeResourceRecordSets", zone, {"Name": name, "Type": type_})


def test_zones_and_patterns_grant_only_their_own_address_records(synth):
    policies = Policies(
        synth(hostedZoneIds="/hostedzone/Z1,Z2", recordNames="*.Corp.Internal.,db.io")
    )
    granted = [("Z1", "shop.corp.internal"), ("Z2", "a.b.corp.internal", "AAAA"), ("Z2", "db.io")]
    others = [("Z3", "db.io"), ("Z1", "corp.internal"), ("Z1", "a.db.io"), ("Z1", "db.io", "NS")]
    assert all(policies.allows("sync", change(*each)) for each in granted)
    assert not any(policies.allows(f, change(*each)) for each in others for f in policies.roles)


@pytest.mark.parametrize(
    ("context", "words"),
    [
        ({"hostedZoneIds": "Z1"}, "grant nothing without each other"),
        ({"hostedZoneIds": "corp.internal", "recordNames": "*"}, "'corp.internal' is not valid"),
        ({"assumeRoles": "*"}, "Write it like arn:aws:iam::"),
    ],
)
def test_a_grant_that_cannot_be_meant_fails_the_synth(synth, context, words):
    with pytest.raises(Invalid, match=re.escape(words)):
        synth(**context)


def test_only_the_granted_and_the_declared_roles_may_be_assumed(synth):
    role = "arn:aws:iam::{:012}:role/{}".format
    record = document("RecordSet", "a", hostedZoneId="Z1", name="a.io", roleArn=role(1, "sink"))
    source = document("Discovery", "a", autoScaling={"groupName": "a"}, roleArn=role(1, "source"))
    policies = Policies(synth(record, source, assumeRoles="arn:aws:iam::*:role/dns"))

    def who_may(arn):
        return {f for f in policies.roles if policies.allows(f, Request("sts:AssumeRole", arn))}

    assert who_may(role(2, "dns")) == {"sync", "discover"}
    assert (who_may(role(1, "sink")), who_may(role(1, "source"))) == ({"sync"}, {"discover"})
    assert who_may(role(2, "admin")) == set()
    assert not policies.allows("sync", change("Z1", "a.io"))


def test_a_sinks_settings_replace_no_policy(synth):
    (group,) = groups([1])
    before = policies_of(synth(group), "ManagedPolicy")
    group["spec"] |= {"mode": "gate", "workloads": {"names": ["a"]}}
    assert policies_of(synth(group), "ManagedPolicy") == before != {}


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
    granted = set(
        re.findall(r"ec2:Describe(\w+)", str(policies_of(synth(sink, **NETWORK), "Policy")))
    )
    assert granted >= set(needed.split())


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
    (granted,) = (
        each
        for each in statements
        if "secretsmanager:" in str(each["Action"]) and "Condition" not in each
    )
    assert sorted(evaluate(granted["Resource"], value)) == [arn, f"{arn}-??????"]
