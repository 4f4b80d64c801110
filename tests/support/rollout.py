"""The group `shop` on the embedded AWS, with real servers, three sinks, and a client for each."""

from functools import partial

from pulsemap.local.client import Client, record_set
from tests.support.cloud import ZONE
from tests.support.documents import document, parsed

SHOP, NAME = {"labels": {"app": "shop"}}, "shop.corp.internal"
RECORD = document("RecordSet", "shop", hostedZoneId=ZONE, name=NAME, workloads=SHOP)
_DNS = {"dnsConfig": {"dnsRecords": [{"type": "A", "ttl": 10}]}, "namespaceRef": {"name": "corp"}}
SINKS = [
    RECORD,
    document("CloudMapNamespace", "corp", type="PrivateDNS", name="corp.local"),
    document("Service", "shop", workloads=SHOP, **_DNS),
    document("TargetGroup", "shop", workloads=SHOP),
]


def discovery(name="shop", port=8080, **settings):
    found = document("Discovery", name, autoScaling={"groupName": "shop", **settings})
    found["spec"] |= {"ports": {"http": port}, **SHOP}
    return found


def shop_checks(interval="10s", **check):
    ready = {"name": "ready", "http": {"url": "/healthz"}, "interval": interval, **check}
    return document("HealthChecks", "shop", workloads=SHOP, healthChecks=[ready])


def _service(aws):
    (service,) = aws.cloudmap.list_services()["Services"]
    health = aws.cloudmap.get_instances_health_status(ServiceId=service["Id"])["Status"]
    listed = aws.cloudmap.list_instances(ServiceId=service["Id"])["Instances"]
    healthy = [each for each in listed if health.get(each["Id"]) == "HEALTHY"]
    return [each["Attributes"]["AWS_INSTANCE_IPV4"] for each in healthy], 10


def _target_group(aws):
    (group,) = aws.elbv2.describe_target_groups()["TargetGroups"]
    reply = aws.elbv2.describe_target_health(TargetGroupArn=group["TargetGroupArn"])
    healthy = (
        e for e in reply["TargetHealthDescriptions"] if e["TargetHealth"]["State"] == "healthy"
    )
    return [each["Target"]["Id"] for each in healthy], 0


def clients(aws, clock, locate, kinds=("RecordSet", "Service", "TargetGroup")):
    resolvers = {
        "RecordSet": partial(record_set, aws, ZONE, NAME),
        "Service": partial(_service, aws),
        "TargetGroup": partial(_target_group, aws),
    }
    return {kind: Client(resolvers[kind], locate, clock) for kind in kinds}


class Group:
    """What a user does to the group, and sees of it, with AWS's own calls."""

    def __init__(self, aws):
        self.aws = aws

    def call(self, operation, **request):
        return getattr(self.aws.autoscaling, operation)(AutoScalingGroupName="shop", **request)

    def states(self):
        reply = self.aws.autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=["shop"])
        return {
            e["InstanceId"]: e["LifecycleState"] for e in reply["AutoScalingGroups"][0]["Instances"]
        }

    def tally(self):
        return sorted(self.states().values())

    def hooks(self):
        listed = self.call("describe_lifecycle_hooks")["LifecycleHooks"]
        return {e["LifecycleHookName"]: (e["HeartbeatTimeout"], e["DefaultResult"]) for e in listed}

    def scale(self, size):
        self.call("set_desired_capacity", DesiredCapacity=size)

    def terminate(self, instance):
        self.aws.autoscaling.terminate_instance_in_auto_scaling_group(
            InstanceId=instance, ShouldDecrementDesiredCapacity=False
        )

    def has_refreshed(self):
        refreshes = self.call("describe_instance_refreshes")["InstanceRefreshes"]
        return refreshes[0]["Status"] == "Successful"

    def use_image(self, image):
        data = {"ImageId": image, "InstanceType": "t3.micro"}
        self.aws.ec2.create_launch_template_version(
            LaunchTemplateName="shop", LaunchTemplateData=data
        )
        template = {"LaunchTemplateName": "shop", "Version": "$Latest"}
        self.call("update_auto_scaling_group", LaunchTemplate=template)

    def address(self, instance):
        reply = self.aws.ec2.describe_instances(InstanceIds=[instance])
        return reply["Reservations"][0]["Instances"][0]["PrivateIpAddress"]


class Rollout(Group):
    """The same in a `world`, whose clock it turns while the clients send their requests."""

    def __init__(self, world, size, sinks=(RECORD,), deploy=None, check=None, **settings):
        super().__init__(world.aws)
        self.world = world
        self.rules = [check or shop_checks(), *sinks]
        documents = [discovery(**settings), *self.rules]
        self.fleet, _ = world.local.start_fleet(parsed(*documents), size, is_hidden=True)
        deploy(world, *documents) if deploy else world.apply(*documents)
        kinds = [each["kind"] for each in sinks if each["kind"] != "CloudMapNamespace"]
        self.clients = clients(world.aws, world.clock, partial(self.fleet.locate, port=8080), kinds)
        self.first = [*self.states()]

    def run(self, seconds, step=5):
        for _ in range(seconds // step):
            self.world.clock.now += step
            self.world.settle()
            for client in self.clients.values():
                for _ in range(max(len(client.addresses), 1)):
                    client.send()

    def until(self, holds, seconds=900):
        """Returns the seconds that it took."""
        began = self.world.clock.now
        while not holds():
            assert self.world.clock.now - began < seconds, self.states()
            self.run(5)
        return self.world.clock.now - began

    def lost(self):
        return sum(each.lost for each in self.clients.values())

    def in_record(self):
        addresses, _ = record_set(self.aws, ZONE, NAME)
        return {id_ for id_ in self.states() if self.address(id_) in addresses}

    def fail(self, *instances, fails=True):
        for each in instances:
            self.fleet.servers[self.address(each)][8080].is_failing = fails

    def ended_by_pulsemap(self):
        calls = (each for each in self.world.calls if each.service == "autoscaling")
        is_ending = lambda given: "HealthStatus" in given or "ABANDON" in given.values()  # noqa: E731
        return [each.params["InstanceId"] for each in calls if is_ending(each.params)]

    def told(self):
        """The text of the notifications."""
        sent = (each for each in self.world.log.records if each.msg == "notified")
        return "\n".join(line for each in sent for line in each.lines)
