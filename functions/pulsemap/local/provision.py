"""Does on the embedded AWS what CloudFormation does on a real account."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pulsemap import wiring
from pulsemap.aws import Aws
from pulsemap.local.isolation import ACCOUNT, REGION
from pulsemap.model.kinds.discovery import SourceSpec
from pulsemap.model.kinds.namespace import CloudMapNamespace
from pulsemap.model.kinds.registry import KINDS
from pulsemap.model.kinds.sink import AwsResource
from pulsemap.model.resource import Ref, Resource
from pulsemap.probes.addresses import FROM_HERE
from pulsemap.sinks.types import ADAPTERS

NAME = "pulsemap"


def function_arn(function: str) -> str:
    return f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{function}"


def create_control_plane(aws: Aws, zones: Sequence[str] = ()) -> wiring.Settings:
    keys: dict[str, Any] = {"pk": "HASH", "sk": "RANGE"}
    aws.dynamodb.create_table(
        TableName=NAME,
        KeySchema=[{"AttributeName": key, "KeyType": type_} for key, type_ in keys.items()],
        AttributeDefinitions=[{"AttributeName": key, "AttributeType": "S"} for key in keys],
        BillingMode="PAY_PER_REQUEST",
        StreamSpecification={"StreamEnabled": True, "StreamViewType": "NEW_AND_OLD_IMAGES"},
    )
    role = f"arn:aws:iam::{ACCOUNT}:role/scheduler"
    aws.scheduler.create_schedule_group(Name=NAME)
    aws.scheduler.create_schedule(
        Name="sweep",
        GroupName=NAME,
        ScheduleExpression="rate(1 minute)",
        FlexibleTimeWindow={"Mode": "OFF"},
        Target={"Arn": function_arn("sweep"), "RoleArn": role, "Input": "{}"},
    )
    rounds = [f"{NAME}-rounds", *(f"{NAME}-rounds-{zone}" for zone in zones[1:])]
    listings = _create_queue(aws, f"{NAME}-discover", ".fifo", ContentBasedDeduplication="true")
    _create_rules(aws, f"{NAME}-discover.fifo")
    return wiring.Settings(
        account=ACCOUNT,
        table=NAME,
        rounds_queue=",".join(_create_queue(aws, name, "") for name in rounds),
        zones=",".join(zones),
        sync_queue=_create_queue(aws, f"{NAME}-sync", ".fifo"),
        updater_queue=_create_queue(aws, f"{NAME}-updater", ".fifo"),
        discover_queue=listings,
        waves_queue=_create_queue(aws, f"{NAME}-waves", ""),
        schedule_group=NAME,
        dispatch_arn=function_arn("dispatch"),
        scheduler_role_arn=role,
        allowed_cidrs=FROM_HERE,
        topic_arn=aws.sns.create_topic(Name=f"{NAME}-notifications")["TopicArn"],
    )


def _create_rules(aws: Aws, queue: str) -> None:
    """Sends AWS's events about every type of source to the queue with this name."""
    patterns = {k: v for each in SourceSpec.__subclasses__() for k, v in each.EVENTS.items()}
    for name, pattern in patterns.items():
        arn = f"arn:aws:sqs:{REGION}:{ACCOUNT}:{queue}"
        target: Any = {"Id": "queue", "Arn": arn, "SqsParameters": {"MessageGroupId": name}}
        aws.events.put_rule(Name=f"{NAME}-{name}", EventPattern=json.dumps(pattern))
        aws.events.put_targets(Rule=f"{NAME}-{name}", Targets=[target])


def _create_queue(aws: Aws, name: str, suffix: str, **more: str) -> str:
    attributes: Any = {"FifoQueue": "true"} if suffix else {}
    aws.sqs.create_queue(QueueName=f"{name}-dead{suffix}", Attributes=attributes)
    dead = f"arn:aws:sqs:{REGION}:{ACCOUNT}:{name}-dead{suffix}"
    redrive = json.dumps({"deadLetterTargetArn": dead, "maxReceiveCount": wiring.DELIVERIES})
    attributes = {**attributes, **more, "RedrivePolicy": redrive}
    return aws.sqs.create_queue(QueueName=name + suffix, Attributes=attributes)["QueueUrl"]


def create_resources(
    aws: Aws, resources: Iterable[Resource], existing: Mapping[Ref, str]
) -> dict[Ref, str]:
    """Creates the namespaces and sinks that are new, and returns every AWS id."""
    ids = dict(existing)
    for resource in sorted(resources, key=lambda resource: list(KINDS).index(resource.kind)):
        if isinstance(resource, AwsResource):
            ids[resource.ref] = (
                resource.given_id or ids.get(resource.ref) or _create(aws, resource, ids)
            )
    return ids


def _create(aws: Aws, resource: AwsResource, ids: Mapping[Ref, str]) -> str:
    """Creates a resource without the subnets, groups, certificates and VPC of a real account."""
    given = resource.properties(f"vpc-{resource.name}", ids)
    request = {key: each for key, each in given.items() if key not in ("Subnets", "SecurityGroups")}
    if "VpcId" in request:
        request["VpcId"] = aws.ec2.describe_vpcs()["Vpcs"][0]["VpcId"]
    for listener in request.get("Listeners", ()):
        listener.pop("SSLCertificateId", None)
        zones = [zone for zone in request.get("AvailabilityZones", ()) if zone.startswith(REGION)]
        request["AvailabilityZones"] = zones or [f"{REGION}a"]
    if not isinstance(resource, CloudMapNamespace):
        return ADAPTERS[resource.kind].create(aws, request)
    call = {"HTTP": "http", "PrivateDNS": "private_dns", "PublicDNS": "public_dns"}
    create = getattr(aws.cloudmap, f"create_{call[str(resource.spec.type)]}_namespace")
    operation = aws.cloudmap.get_operation(OperationId=create(**request)["OperationId"])
    return operation["Operation"]["Targets"]["NAMESPACE"]


def delete_resource(aws: Aws, resource: AwsResource, aws_id: str) -> None:
    if isinstance(resource, CloudMapNamespace):
        aws.cloudmap.delete_namespace(Id=aws_id)
    else:
        ADAPTERS[resource.kind].delete(aws, aws_id)
