"""IAM's statements as plain data, so that the stack and the docs can be made from one source."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from aws_cdk import Stack

Statement = dict[str, Any]


def actions(prefix: str, words: str) -> list[str]:
    return [prefix + each for each in words.split()]


ASSUME_ROLE = "sts:AssumeRole"
HOSTED_ZONE = "arn:{partition}:route53:::hostedzone/{id}"
RECORD_ACTIONS = actions("route53:", "ChangeResourceRecordSets ListResourceRecordSets")
# Cloud Map makes these calls with the rights of whoever registers an instance.
CLOUD_MAP_IN_A_ZONE = actions("route53:", "GetHostedZone ChangeResourceRecordSets")
CLOUD_MAP_ANYWHERE = [
    *(f"route53:{verb}HealthCheck" for verb in ("Create", "Get", "Update", "Delete")),
    "route53:ListHostedZonesByName",
    "ec2:DescribeInstances",
]


class Env(NamedTuple):
    """What fills in the pattern of an ARN."""

    partition: str
    region: str
    account: str

    @classmethod
    def of(cls, stack: Stack) -> Self:
        return cls(stack.partition, stack.region, stack.account)

    def in_region(self, region: str | None) -> Self:
        return self._replace(region=region or self.region)

    def arn(self, pattern: str, id_: str) -> str:
        return pattern.format(id=id_, **self._asdict())


def allowing(actions: Sequence[str], resources: Sequence[str], **conditions: Any) -> Statement:
    allowed = {"Effect": "Allow", "Action": [*actions], "Resource": [*resources]}
    return allowed | ({"Condition": conditions} if conditions else {})


def record_conditions(names: Sequence[str], types: Sequence[str]) -> dict[str, Any]:
    """Limits changes to these names and types. A listing has neither key, so it is let through."""
    key = "route53:ChangeResourceRecordSets"
    limits = {f"{key}NormalizedRecordNames": [*names], f"{key}RecordTypes": [*types]}
    return {"ForAllValues:StringLike": limits}
