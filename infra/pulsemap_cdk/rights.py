"""What each function may do to pulsemap's own resources."""

from collections.abc import Sequence
from typing import Any

from aws_cdk import Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_

from pulsemap.wiring import EVENT_SOURCE, Part
from pulsemap_cdk.nag import accept_wildcard

# Groups of the table's partitions.
_CHECKS = [Part.CHECK_SHARD, Part.CHECK_PAGE]
_MEMBERSHIPS = [Part.MEMBERSHIP, Part.MEMBERSHIP_PAGE]
_STATES = [Part.SINK, Part.SINK_PAGE]
_INDEX = [*_CHECKS, Part.CHECK_GROUP, *_MEMBERSHIPS, Part.SINKS_BY_OWNER]
_DERIVED = [*_INDEX, Part.SELECTORS, Part.LAP, Part.CURSOR]
_DECLARED = [Part.SPEC, Part.PUSHED]
_DISCOVERED = [Part.DISCOVERY, Part.SPEC]
_HISTORY = [Part.HISTORY, Part.TIMELINE]
_RECORDS = [*_HISTORY, Part.UPTIME, Part.OUTBOX]
_PROBED = [Part.STATUS, Part.HEARTBEAT]
_APPLIES = [Part.APPLY, Part.APPLY_COPY]
_MARKS = [Part.REAPED, Part.KEPT]
_INDEX_INPUTS = [Part.SPEC, *_APPLIES, Part.RECHECK, *_MARKS, Part.SINK]
_SWEPT = [*_MARKS, Part.PUSHED, Part.OVERRIDE, Part.RECHECK, Part.SINK_PAGE, Part.BOOKMARK]
_TO_DO = [Part.PLAN, Part.OUTBOX]
_HEADS = [Part.CHECK_SHARD, Part.MEMBERSHIP, Part.SINKS_BY_OWNER]
_ADMISSION = [Part.SELECTORS, Part.LAP, Part.MEMBERSHIP]
_INDEXING = {
    "Query": [*_INDEX_INPUTS, *_PROBED, Part.HISTORY, *_DERIVED, Part.DISCOVERY, Part.EPOCH],
    "BatchWriteItem": _RECORDS,
    "GetItem": [*_HEADS, Part.CHECK_GROUP, Part.CURSOR, Part.HEARTBEAT],
    "BatchGetItem": [*_HEADS, Part.SPEC, *_MARKS, Part.STATUS],
    "PutItem": [*_DERIVED, Part.EPOCH, Part.KEPT],
    "UpdateItem": [Part.HEARTBEAT],
    "DeleteItem": [*_PROBED, *_DERIVED],
}
_HEALTH = [*_DECLARED, *_APPLIES, *_PROBED, Part.OVERRIDE, Part.RECHECK, Part.HISTORY]
_NAMED = [*_CHECKS, *_MARKS, Part.SELECTORS]  # With the specs, to index single workloads.
_SYNCING = {
    "GetItem": [Part.SPEC, Part.MEMBERSHIP, Part.SINK, Part.PULSE],
    "Query": [*_HEALTH, *_MEMBERSHIPS, *_STATES, *_NAMED, Part.LAP],
    "BatchWriteItem": _RECORDS,
    "BatchGetItem": [Part.SPEC, Part.STATUS, Part.MEMBERSHIP, Part.SINK, *_MARKS],
    "PutItem": [*_STATES, Part.PULSE],
    "DeleteItem": _STATES,
}
_LISTING = {
    "GetItem": [Part.DISCOVERY, Part.SINK],
    "Query": [*_HEALTH, *_CHECKS, *_STATES, Part.SELECTORS, Part.REAPED, Part.LAP, Part.DISCOVERY],
    "BatchWriteItem": _HISTORY,
    "BatchGetItem": [Part.SPEC, Part.STATUS, Part.REAPED],
    "PutItem": [Part.DISCOVERY],
}
# For each function and action, the partitions that it may touch. A deploy changes a role before the
# code, so these include all that the previous release needs.
_TABLE: dict[str, dict[str, list[Part]]] = {
    "dispatch": {
        "GetItem": [Part.CHECK_SHARD, Part.CHECK_GROUP, Part.CURSOR, Part.HEARTBEAT],
        "PutItem": [Part.CURSOR],
        "UpdateItem": [Part.HEARTBEAT],
    },
    "probe": {
        "GetItem": [Part.CHECK_SHARD, Part.CHECK_GROUP, Part.STATUS],
        "Query": [*_PROBED, Part.PUSHED, *_CHECKS],
        "BatchGetItem": [Part.STATUS],
        "PutItem": [Part.STATUS],
        "BatchWriteItem": [Part.UPTIME],  # For the time in which no round ran.
        "UpdateItem": [Part.HEARTBEAT],
    },
    "stream": _INDEXING,
    "sweep": {
        **_INDEXING,
        "Query": [*_INDEXING["Query"], Part.PUSHED, Part.OVERRIDE, Part.SINK_PAGE, *_TO_DO],
        "GetItem": [*_INDEXING["GetItem"], Part.SINK, Part.BOOKMARK, Part.TURN],
        "BatchGetItem": [*_INDEXING["BatchGetItem"], Part.OVERRIDE],
        "PutItem": [
            *_INDEXING["PutItem"],
            Part.REAPED,
            Part.RECHECK,
            Part.BOOKMARK,
            *_TO_DO,
            Part.OVERRIDE,
            Part.TURN,
            *_APPLIES,
            Part.SPEC,
        ],
        # It writes or deletes a spec only to end a workload.
        "DeleteItem": [*_INDEXING["DeleteItem"], *_SWEPT, *_TO_DO, Part.SPEC],
    },
    # A sink with `discover` declares workloads.
    "sync": _SYNCING | {e: [*_SYNCING[e], Part.SPEC] for e in ("PutItem", "DeleteItem")},
    "updater": {
        action: [*dict.fromkeys([*parts, *_LISTING.get(action, [])])]
        for action, parts in _SYNCING.items()
    },
    "discover": {**_LISTING, "PutItem": _DISCOVERED, "DeleteItem": _DISCOVERED},
    "page": {"Query": [*Part], "BatchGetItem": [Part.SPEC, Part.STATUS, *_MARKS, *_HEADS]},
    "deploy": {
        "GetItem": [Part.PUSHED],
        "Query": [*_DECLARED, *_APPLIES, *_STATES, Part.HISTORY],
        "BatchGetItem": [Part.SPEC],
        "PutItem": [*_DECLARED, *_APPLIES, Part.RECHECK],
        "DeleteItem": _DECLARED,
        "BatchWriteItem": _HISTORY,
    },
    "api": {
        "GetItem": [*_DECLARED, Part.REAPED, Part.SINKS_BY_OWNER, Part.SINK],
        "Query": [*_HEALTH, *_CHECKS, *_STATES, *_ADMISSION, *_MARKS, Part.SINKS_BY_OWNER],
        "BatchGetItem": [Part.SPEC, Part.STATUS, *_MARKS, Part.MEMBERSHIP, Part.SINKS_BY_OWNER],
        "PutItem": [*_DECLARED, Part.RECHECK],
        "DeleteItem": _DECLARED,
        "BatchWriteItem": _HISTORY,
    },
}


def statement(
    actions: Sequence[str], resources: Sequence[str], **conditions: Any
) -> iam.PolicyStatement:
    return iam.PolicyStatement(actions=actions, resources=resources, conditions=conditions or None)


def allow(
    grantee: iam.IGrantable, actions: Sequence[str], resources: Sequence[str], **conditions: Any
) -> None:
    grantee.grant_principal.add_to_principal_policy(statement(actions, resources, **conditions))


def use_table(role: iam.Role, table: dynamodb.Table, function: str) -> None:
    for action, parts in _TABLE[function].items():
        _allow_in(role, table, [action], parts)


def declare_workloads(grantee: iam.IGrantable, table: dynamodb.Table) -> None:
    _allow_in(grantee, table, ["PutItem", "DeleteItem"], [Part.SPEC])


def _allow_in(
    grantee: iam.IGrantable, table: dynamodb.Table, actions: Sequence[str], parts: Sequence[Part]
) -> None:
    fence = {"ForAllValues:StringEquals": {"dynamodb:LeadingKeys": [p.value for p in parts]}}
    allow(grantee, [f"dynamodb:{action}" for action in actions], [table.table_arn], **fence)


def keep_schedules(function: lambda_.Function, group: str, scheduler_role: iam.Role) -> None:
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
