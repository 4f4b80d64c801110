"""Finds a stack by its name, with the usual AWS settings."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from boto3 import Session
from botocore.exceptions import ClientError

from pulsemap import wiring
from pulsemap.aws import AWS_ERRORS, Aws, error_code
from pulsemap.cli import output
from pulsemap.cli.options import Failed
from pulsemap.context import Context
from pulsemap.history.recorder import record_steps
from pulsemap.model.base import printable
from pulsemap.model.duration import format_duration
from pulsemap.model.resource import Ref, Step
from pulsemap.reports.overview import Overview

_Obstacles = Callable[[Overview, Sequence[Ref]], Iterable[str]]
_MOST_LISTED = 50

STANDS = "The change itself stands."


@dataclass(frozen=True)
class Connection:
    context: Context
    region: str
    state: str
    outputs: Mapping[str, str]

    @property
    def embedded(self) -> bool:
        """Returns whether this is `pulsemap dev`, which has no CloudFormation to create sinks."""
        return wiring.EMBEDDED_OUTPUT in self.outputs

    @cached_property
    def who(self) -> str:
        """Returns the caller as the history records it: the resource part of the caller's ARN."""
        return printable(self.context.aws.sts.get_caller_identity()["Arn"].split(":", 5)[-1])

    def report(self, steps: Sequence[Step], json: bool) -> None:
        """Records the steps of a change in the history, and prints them."""
        record_steps(self.context, steps, self.who)
        lines = (f"{step.ref.title} {step.verb}" for step in steps)
        output.result(json, [step.document for step in steps], lines)

    def pause(self, seconds: float) -> None:
        time.sleep(seconds)

    def wait_for(self, workloads: Sequence[Ref], find: _Obstacles, patience: float) -> Overview:
        """Polls until it finds no obstacle, and returns that reading. Fails after `patience`."""
        last: list[Overview] = []

        def obstacles() -> list[str]:
            last[:] = [Overview.about(self.context, workloads)]
            return [*find(last[0], workloads)]

        self.poll(obstacles, patience, STANDS)
        return last[0]

    def poll(self, obstacles: Callable[[], Sequence[str]], patience: float, hint: str = "") -> None:
        """Returns once there is no obstacle. After `patience` it lists them, and fails."""
        deadline, printed = self.context.clock() + patience, ""
        while True:
            began = self.context.clock()
            if not (left := obstacles()):
                return
            message = left[0].rstrip(".") + (f", and {len(left) - 1} more" if left[1:] else "")
            if self.context.clock() >= deadline:
                for each in left[1:_MOST_LISTED]:
                    output.warn(f"still waiting: {each}")
                raise Failed(f"after {format_duration(patience)}, {message}. {hint}".rstrip())
            if message != printed:
                output.warn(f"waiting: {message}")
                printed = message
            self.pause(max(2, self.context.clock() - began))  # A large fleet is read less often.


def usual_aws() -> Aws:
    # Unlike the AWS CLI and CDK, boto3 does not read AWS_REGION.
    return Aws(Session(region_name=os.environ.get("AWS_REGION")))


def connect(name: str) -> Connection:
    aws = usual_aws()
    region = aws.cloudformation.meta.region_name
    try:
        described = aws.cloudformation.describe_stacks(StackName=name)["Stacks"][0]
    except ClientError as error:
        if error_code(error) != "ValidationError":
            raise
        raise Failed(f"there is no stack {name!r} in {region}. {_suggestion(aws, name)}") from None
    outputs = {each["OutputKey"]: each["OutputValue"] for each in described.get("Outputs", [])}
    state = described["StackStatus"]
    if wiring.TABLE_OUTPUT not in outputs:
        raise Failed(f"the stack {name!r} ({state}) has no output {wiring.TABLE_OUTPUT}.")
    settings = wiring.Settings(
        stack=described["StackName"],
        account=described["StackId"].split(":")[4],
        table=outputs[wiring.TABLE_OUTPUT],
        zones=outputs.get(wiring.ZONES_OUTPUT, ""),
        vpc_id=outputs.get(wiring.VPC_OUTPUT, ""),
        ssm_document=outputs.get(wiring.DOCUMENT_OUTPUT, ""),
        needs_grants="" if wiring.EMBEDDED_OUTPUT in outputs else "true",
        record_names=outputs.get(wiring.RECORD_NAMES_OUTPUT, ""),
    )
    return Connection(Context(aws, settings, time.time), region, state, outputs)


def _suggestion(aws: Aws, name: str) -> str:
    with suppress(*AWS_ERRORS):  # The caller may lack the right to list every stack.
        ours = [
            each["StackName"]
            for page in aws.cloudformation.get_paginator("describe_stacks").paginate()
            for each in page["Stacks"]
            if any(o["OutputKey"] == wiring.TABLE_OUTPUT for o in each.get("Outputs", []))
        ]
        if near := get_close_matches(name, ours, n=1, cutoff=0):
            return f"Did you mean --stack {near[0]}?"
    return (
        "Run `cdk deploy`, name one with --stack, or set AWS_ENDPOINT_URL to reach `pulsemap dev`."
    )
