"""What each function may do to pulsemap's own resources."""

from collections.abc import Sequence
from typing import Any

from aws_cdk import Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_

from pulsemap.wiring import EVENT_SOURCE, Function, Part
from pulsemap_cdk.nag import accept_wildcard

_READS = [f"dynamodb:{action}" for action in ("GetItem", "BatchGetItem", "Query")]
_WRITES = [f"dynamodb:{verb}Item" for verb in ("Put", "Update", "Delete", "BatchWrite")]


def statement(
    actions: Sequence[str], resources: Sequence[str], **conditions: Any
) -> iam.PolicyStatement:
    # jsii takes lists, and no other sequence.
    return iam.PolicyStatement(
        actions=[*actions], resources=[*resources], conditions=conditions or None
    )


def allow(
    grantee: iam.IGrantable, actions: Sequence[str], resources: Sequence[str], **conditions: Any
) -> None:
    grantee.grant_principal.add_to_principal_policy(statement(actions, resources, **conditions))


def use_table(role: iam.IRole, table: dynamodb.Table, function: Function) -> None:
    for action, parts in (function.only or {}).items():
        allow(role, [f"dynamodb:{action}"], [table.table_arn], **_only(parts))
    if not function.only:
        allow(role, _READS, [table.table_arn])
    if function.writes:
        write_to(role, table, function.writes)


def write_to(grantee: iam.IGrantable, table: dynamodb.Table, parts: Sequence[Part]) -> None:
    allow(grantee, _WRITES, [table.table_arn], **_only(parts))


def _only(parts: Sequence[Part]) -> dict[str, Any]:
    return {"ForAllValues:StringEquals": {"dynamodb:LeadingKeys": [part.value for part in parts]}}


def manage_schedules(function: lambda_.Function, group: str, scheduler_role: iam.Role) -> None:
    assert function.role
    stack = Stack.of(function)
    checks = stack.format_arn(service="scheduler", resource=f"schedule/{group}/check-*")
    allow(function, ["scheduler:CreateSchedule", "scheduler:DeleteSchedule"], [checks])
    allow(function, ["scheduler:ListSchedules"], ["*"])
    to_scheduler = {"iam:PassedToService": "scheduler.amazonaws.com"}
    allow(function, ["iam:PassRole"], [scheduler_role.role_arn], StringEquals=to_scheduler)
    accept_wildcard(function.role, checks, "Schedules are made at run time, in the stack's group.")
    accept_wildcard(function.role, "*", "ListSchedules takes no resource.")


def publish_transitions(function: lambda_.Function) -> None:
    bus = Stack.of(function).format_arn(service="events", resource="event-bus/default")
    allow(function, ["events:PutEvents"], [bus], StringEquals={"events:source": EVENT_SOURCE})


def join_vpc(role: iam.Role) -> None:
    actions = [
        "ec2:CreateNetworkInterface",
        "ec2:DeleteNetworkInterface",
        "ec2:DescribeNetworkInterfaces",
        "ec2:DescribeSubnets",
        "ec2:AssignPrivateIpAddresses",
        "ec2:UnassignPrivateIpAddresses",
    ]
    # Lambda needs these to attach the function to the VPC. They are denied to the function's code,
    # whose calls are the only ones that carry lambda:SourceFunctionArn.
    allow(role, actions, ["*"])
    by_the_code = {"Null": {"lambda:SourceFunctionArn": "false"}}
    denial = statement(actions, ["*"], **by_the_code)
    denial.effect = iam.Effect.DENY
    role.add_to_policy(denial)
    accept_wildcard(role, "*", "Lambda asks for its network interface rights on every resource.")
