"""OS services, through SSM Run Command. A failure of SSM is a prober error, not the target's."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from pulsemap.aws import AWS_ERRORS, batched, error_code
from pulsemap.model.base import Invalid
from pulsemap.model.duration import format_duration
from pulsemap.model.health import Reason, Verdict, critical, passing, prober_error, warning
from pulsemap.model.kinds.checks import HealthCheck
from pulsemap.model.target import Target
from pulsemap.probes.account import Account
from pulsemap.probes.engine import Engine
from pulsemap.probes.os_document import MARK
from pulsemap.probes.threads import SSM

POLL = 1.0  # Seconds.
_PER_COMMAND = 50
_RUNNING = {"active", "reloading", "refreshing", "running"}
_STOPPED = {"inactive", "failed", "stopped", "paused"}
_UNFINISHED = {"Pending", "InProgress", "Delayed", "Cancelling"}


async def probe_all(engine: Engine, check: HealthCheck, targets: Sequence[Target]) -> list[Verdict]:
    assert check.os_service
    engine.require_time(check.time_limit)
    asked: list[tuple[str, str] | Verdict] = []
    by_unit: dict[str, set[str]] = defaultdict(set)
    for target in targets:
        try:
            unit, instance = check.os_service.unit_on(target)
        except Invalid as error:
            asked.append(prober_error(str(error)))
        else:
            asked.append((unit, instance))
            by_unit[unit].add(instance)

    batches = (
        _ask(engine.account, unit, list(batch), check.time_limit)
        for unit, instances in by_unit.items()
        for batch in batched(sorted(instances), _PER_COMMAND)
    )
    answers = {key: found[key] for found in await asyncio.gather(*batches) for key in found}
    return [each if isinstance(each, Verdict) else answers[each] for each in asked]


async def _ask(
    account: Account, unit: str, instances: list[str], time_limit: float
) -> dict[tuple[str, str], Verdict]:
    missing = prober_error(f"SSM brought no answer in {format_duration(time_limit)}")
    found: dict[str, Verdict] = {}
    try:
        async with asyncio.timeout(time_limit):
            commands = await SSM.run(_send, account, unit, instances, found)
            while len(found) < len(instances):
                await asyncio.sleep(POLL)
                for command in commands:
                    found |= await SSM.run(_collect, account, unit, command)
    except TimeoutError:
        pass
    except AWS_ERRORS as error:
        missing = prober_error(f"SSM refused: {error_code(error)}")
    return {(unit, instance): found.get(instance, missing) for instance in instances}


def _send(account: Account, unit: str, ids: list[str], found: dict[str, Verdict]) -> list[str]:
    """Returns the commands' ids. An instance that cannot be asked gets its verdict in `found`."""
    if not account.ssm_document:
        why = "the stack has no SSM document: deploy it with an osService check"
        found.update(dict.fromkeys(ids, prober_error(why)))
        return []
    ssm = account.aws().ssm
    try:
        command = ssm.send_command(
            DocumentName=account.ssm_document,
            InstanceIds=ids,
            Parameters={"service": [unit]},
            TimeoutSeconds=30,  # This limits delivery, and is the least that SSM accepts.
            MaxConcurrency="100%",
            MaxErrors="100%",  # By default one failing node stops the rest.
        )
        return [command["Command"]["CommandId"]]
    except ssm.exceptions.InvalidInstanceId:  # One bad instance fails the whole call, so bisect.
        if middle := len(ids) // 2:
            halves = ids[:middle], ids[middle:]
            return [sent for half in halves for sent in _send(account, unit, half, found)]
        why = f"SSM does not manage {ids[0]}, or it is off"
    except AWS_ERRORS as error:  # The commands for the other instances still count.
        why = f"SSM refused: {error_code(error)}"
    found.update(dict.fromkeys(ids, prober_error(why)))
    return []


def _collect(account: Account, unit: str, command: str) -> dict[str, Verdict]:
    """Returns the verdicts of finished instances. SSM may not list a new invocation at once."""
    paginator = account.aws().ssm.get_paginator("list_command_invocations")
    try:
        return {
            invocation["InstanceId"]: _judge(unit, invocation)
            for page in paginator.paginate(CommandId=command, Details=True)
            for invocation in page["CommandInvocations"]
            if invocation["Status"] not in _UNFINISHED
        }
    except AWS_ERRORS as error:
        if error_code(error) in ("InvalidCommandId", "ThrottlingException"):
            return {}
        raise


def _judge(unit: str, invocation: Mapping[str, Any]) -> Verdict:
    output = " ".join(step.get("Output", "") for step in invocation.get("CommandPlugins", []))
    instance, match = invocation["InstanceId"], re.search(rf"{MARK}(\w+)", output)
    if match is None:
        status = invocation.get("StatusDetails") or invocation["Status"]
        printed = " ".join(output.split())
        return prober_error(f"SSM brought no state from {instance}: {status} {printed}")
    state, what = match[1].lower(), f"{unit} on {instance} is"
    if state in _RUNNING:
        return passing(f"{what} {state}")
    if state in _STOPPED:
        return critical(Reason.STOPPED, f"{what} {state}, expected running")
    return warning(Reason.UNCONFIRMED, f"{what} {state}, expected running")
