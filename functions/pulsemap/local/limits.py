"""Adds to moto the limits, pagination and rate limits that AWS documents.

Where AWS may return a partial answer, these patches always do, so that no caller can rely on a full
one.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from botocore.exceptions import ClientError
from moto.autoscaling.responses import AutoScalingResponse
from moto.core.responses import ActionResult
from moto.dynamodb.responses import DynamoHandler
from moto.ec2.responses.instances import InstanceResponse
from moto.elb.responses import ELBResponse
from moto.elbv2.responses import ELBV2Response

from pulsemap.local.patching import Patch, aws_error, pace, patches

_PAGE = 20
# Elastic Load Balancing's token buckets: the calls in a burst, and the calls a second.
_BUCKETS = {"all": (40, 10), "changes": (20, 4)}


def check_request(params: Any, model: Any, **_: object) -> None:
    """Rejects a request that breaks its botocore model. botocore checks only the minimums."""
    for fault in _faults(params, model.input_shape, model.name):
        raise ClientError({"Error": {"Code": "ValidationException", "Message": fault}}, model.name)


def _faults(value: Any, shape: Any, where: str) -> Iterator[str]:
    rules = shape.metadata if shape else {}
    size = len(value) if isinstance(value, str | bytes | list | tuple | dict) else value
    if "max" in rules and size > rules["max"]:
        yield f"{where} is over its maximum of {rules['max']}"
    if value not in rules.get("enum", [value]):
        yield f"{where} is not one of its values"
    if "pattern" in rules and isinstance(value, str):
        with suppress(re.error):  # A few patterns use syntax that only Java has.
            if not re.fullmatch(rules["pattern"], value):
                yield f"{where} does not match its pattern"
    if shape and shape.type_name == "structure":
        for name in value.keys() & shape.members.keys():
            yield from _faults(value[name], shape.members[name], f"{where}.{name}")
    elif shape and shape.type_name == "list":
        for entry in value:
            yield from _faults(entry, shape.member, where)
    elif shape and shape.type_name == "map":
        for key, entry in value.items():
            yield from _faults(key, shape.key, where)
            yield from _faults(entry, shape.value, f"{where}.{key}")


@patches(ELBResponse, "describe_load_balancers", "describe_instance_health", "describe_tags")
@patches(ELBV2Response, "describe_target_groups", "describe_target_health", "describe_tags")
@patches(ELBResponse, "register_instances_with_load_balancer")
@patches(ELBResponse, "deregister_instances_from_load_balancer")
@patches(ELBV2Response, "register_targets", "deregister_targets")
def _throttled(original: Patch, self: Any) -> Any:
    """Takes a token from each bucket. Only pulsemap's calls count, so scripts may poll freely."""
    if "pulsemap" not in self.headers.get("User-Agent", ""):
        return original(self)
    buckets = ["all"] if self._get_action().startswith("Describe") else ["changes", "all"]
    now, known, left = pace.clock(), pace.buckets, {}
    for name in buckets:
        burst, rate = _BUCKETS[name]
        tokens, counted_at = known.get(
            key := (type(self), self.current_account, self.region, name), (burst, now)
        )
        left[key] = min(burst, tokens + abs(now - counted_at) * rate) - 1, now
    if any(tokens < 0 for tokens, _ in left.values()):
        raise aws_error("ThrottlingException", "Rate exceeded")
    known.update(left)
    return original(self)


@patches(ELBV2Response, "describe_target_groups")
def _pages_of_target_groups(original: Patch, self: Any) -> Any:
    start, groups = int(self._get_param("Marker", 0)), original(self).result["TargetGroups"]
    end = start + min(self._get_param("PageSize", 400), 400)
    more = {"NextMarker": str(end)} if groups[end:] else {}
    return ActionResult({"TargetGroups": groups[start:end], **more})


@patches(InstanceResponse)
def describe_instances(original: Patch, self: Any) -> Any:
    filters = self._filters_from_querystring()
    if len(filters) > 50 or sum(map(len, filters.values())) > 200:
        raise aws_error("FilterLimitExceeded", "A request may have 50 filters and 200 values.")
    return original(self)


@patches(AutoScalingResponse)
def describe_auto_scaling_instances(original: Patch, self: Any) -> Any:
    if len(self._get_param("InstanceIds", [])) > 50:
        raise aws_error("ValidationError", "A request may name 50 instances.")
    start = int(self._get_param("NextToken", 0))
    found = original(self).result["AutoScalingInstances"]
    more = {"NextToken": str(start + _PAGE)} if found[start + _PAGE :] else {}
    return ActionResult({"AutoScalingInstances": found[start : start + _PAGE], **more})


@patches(DynamoHandler)
def batch_write_item(original: Patch, self: Any) -> Any:
    given = self.body["RequestItems"]
    self.body["RequestItems"] = {table: each[:_PAGE] for table, each in given.items()}
    left = {table: each[_PAGE:] for table, each in given.items() if each[_PAGE:]}
    return ActionResult({**original(self).result, "UnprocessedItems": left})
