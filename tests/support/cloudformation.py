"""Sends the deploy function what CloudFormation would."""

import json

from pulsemap.handlers import deploy
from pulsemap.local import provision
from pulsemap.wiring import MANIFESTS_RESOURCE
from tests.support.documents import parsed


def send(world, request_type, resource_type, properties, **extra):
    event = {
        "RequestType": request_type,
        "ResourceType": resource_type,
        "ResourceProperties": properties,
        "StackId": "stack",
        "RequestId": "request",
        "LogicalResourceId": "Items",
        **extra,
    }
    deadline = world.clock.now + 130
    with world.acting_as("deploy"):
        return deploy.handle(
            event, world.local.runtime.of("deploy"), lambda: deadline - world.clock.now, world.run
        )


def deploy_manifests(world, *documents, request_type="Update", **extra):
    resources = parsed(*documents)
    known = {ref: id_ for ref, id_ in world.ids.items() if ref in {each.ref for each in resources}}
    adopted = {each.ref: each.given_id for each in resources if getattr(each, "given_id", None)}
    ids = provision.create_resources(world.aws, resources, known | adopted)
    world.ids |= ids
    world.aws.s3.create_bucket(Bucket="assets")
    world.aws.s3.put_object(Bucket="assets", Key="m.json", Body=json.dumps(documents[1:]))
    properties = {
        "Bucket": "assets",
        "Key": "m.json",
        "Documents": json.dumps(documents[:1]),
        "AwsIds": {str(ref): id_ for ref, id_ in ids.items()},
    }
    answer = send(world, request_type, MANIFESTS_RESOURCE, properties, **extra)
    world.settle()
    return answer


def delete_instances(world, service_id, force=False):
    properties = {"ServiceId": service_id, "ForceDestroy": str(force).lower()}
    return send(world, "Delete", "Custom::PulsemapInstances", properties)
