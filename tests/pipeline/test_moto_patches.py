"""The embedded AWS behaves as AWS's documentation says, where moto does not."""

import json
import urllib.error
import urllib.request

import pytest
from botocore.exceptions import ClientError

from tests.support.rollout import Rollout


def test_cloud_map(site):
    cloudmap, service = site.aws.cloudmap, site.id_of("Service")
    attributes = {"AWS_INIT_HEALTH_STATUS": "UNHEALTHY"}
    for name in ["web-1", *(f"more-{n}" for n in range(100))]:
        cloudmap.register_instance(ServiceId=service, InstanceId=name, Attributes=attributes)
    first = cloudmap.list_instances(ServiceId=service)
    rest = cloudmap.list_instances(ServiceId=service, NextToken=first["NextToken"])
    assert (len(first["Instances"]), len(rest["Instances"])) == (100, 4)
    found = cloudmap.discover_instances(NamespaceName="shop", ServiceName="web")["Instances"]
    assert sorted(each["InstanceId"] for each in found) == ["web-2", "web-3", "web-4"]
    with pytest.raises(ClientError, match="InstanceId does not match"):
        cloudmap.register_instance(ServiceId=service, InstanceId="a b", Attributes={})
    with pytest.raises(ClientError, match="ResourceInUse"):
        cloudmap.delete_service(Id=service)

    plain = cloudmap.create_service(
        Name="plain", NamespaceId=site.id_of("CloudMapNamespace", "shop")
    )
    with pytest.raises(ClientError, match="CustomHealthNotFound"):
        cloudmap.update_instance_custom_health_status(
            ServiceId=plain["Service"]["Id"], InstanceId="x", Status="HEALTHY"
        )


def test_load_balancers(site):
    group = {"TargetGroupArn": site.id_of("TargetGroup")}
    target = {"Id": "127.0.0.1", "Port": site.servers["web-1"].port}
    site.aws.elbv2.deregister_targets(**group, Targets=[target, {"Id": "127.0.0.9"}])
    assert [states[2] for states in site.view().values()] == ["draining", *["healthy"] * 3]
    with pytest.raises(ClientError, match="InvalidTarget"):
        site.aws.elbv2.register_targets(**group, Targets=[target, {"Id": "a.example"}])
    with pytest.raises(ClientError, match="InvalidInstance"):
        site.aws.elb.register_instances_with_load_balancer(
            LoadBalancerName="web", Instances=[{"InstanceId": "nonsense"}]
        )


def test_the_stream_has_one_record_for_each_real_change(world):
    for _ in range(2):
        world.aws.dynamodb.update_item(
            TableName="pulsemap",
            Key={"pk": {"S": "spec"}, "sk": {"S": "x"}},
            UpdateExpression="SET a = :a",
            ExpressionAttributeValues={":a": {"S": "b"}},
        )
    (delivery,) = world.local.pump.poll()
    assert [record["eventName"] for record in delivery.event["Records"]] == ["INSERT"]


def test_web_pages_are_not_served(world):
    request = urllib.request.Request(
        world.local.server.endpoint, headers={"Origin": "https://a.example"}
    )
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(request)


def test_a_hook_waits_for_its_token_and_heartbeats_extend_it(world):
    shop, hook = Rollout(world, 1), {"LifecycleHookName": "mine"}
    queue = world.aws.sqs.create_queue(QueueName="mine")["QueueUrl"]
    pattern = {"detail-type": ["EC2 Instance-launch Lifecycle Action"]}
    world.aws.events.put_rule(Name="mine", EventPattern=json.dumps(pattern))
    target = {"Id": "1", "Arn": "arn:aws:sqs:us-east-1:123456789012:mine"}
    world.aws.events.put_targets(Rule="mine", Targets=[target])
    shop.call(
        "put_lifecycle_hook", **hook, LifecycleTransition="autoscaling:EC2_INSTANCE_LAUNCHING"
    )
    shop.call("put_lifecycle_hook", **hook, HeartbeatTimeout=30)

    def next_action():
        (message,) = world.aws.sqs.receive_message(QueueUrl=queue, VisibilityTimeout=999)[
            "Messages"
        ]
        return json.loads(message["Body"])["detail"]

    shop.scale(2)
    first = next_action()
    shop.run(25)
    shop.call("record_lifecycle_action_heartbeat", **hook, InstanceId=first["EC2InstanceId"])
    assert shop.until(lambda: first["EC2InstanceId"] not in shop.states()) == 30  # It abandons.
    answer = {"LifecycleActionToken": next_action()["LifecycleActionToken"]}
    shop.call("complete_lifecycle_action", **hook, **answer, LifecycleActionResult="CONTINUE")
    assert shop.tally() == ["InService"] * 2
    with pytest.raises(ClientError, match="No active Lifecycle Action"):
        shop.call("complete_lifecycle_action", **hook, **answer, LifecycleActionResult="CONTINUE")


def test_a_launch_template_version_that_does_not_exist_is_refused(world):
    shop, template = Rollout(world, 1), {"LaunchTemplateName": "shop", "Version": "2"}
    with pytest.raises(ClientError, match="version does not exist"):
        shop.call("update_auto_scaling_group", LaunchTemplate=template)
    with pytest.raises(ClientError, match="version does not exist"):
        shop.call("start_instance_refresh", DesiredConfiguration={"LaunchTemplate": template})
    shop.scale(2)
    assert shop.tally() == ["InService"] * 2
