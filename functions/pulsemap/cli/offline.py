"""The commands that work from manifests alone: `validate` and `probe`."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Annotated

from typer import Exit, Option

from pulsemap.accounts import Located
from pulsemap.cli import output
from pulsemap.cli.connect import connect, usual_aws
from pulsemap.cli.options import (
    DEFAULT_STACK,
    Failed,
    Files,
    Json,
    Namespace,
    StackName,
    load_files,
)
from pulsemap.index.build import index_of
from pulsemap.inventory.expand import valid_name
from pulsemap.model.fleet import of_kind
from pulsemap.model.health import Reason, Verdict
from pulsemap.model.kinds.checks import HealthCheck
from pulsemap.model.kinds.discovery import Discovery
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.records.rounds import IndexedCheck, describe
from pulsemap.model.target import Target
from pulsemap.probes import engine
from pulsemap.probes.account import Account
from pulsemap.probes.addresses import FROM_HERE, AddressPolicy
from pulsemap.sources.base import SOURCE_ERRORS, SourceError
from pulsemap.sources.owned import stem_of
from pulsemap.sources.types import source_for


def validate(
    files: Files,
    region: Annotated[
        str | None,
        Option(envvar=["AWS_REGION", "AWS_DEFAULT_REGION"], help="Refuse ARNs of other regions."),
    ] = None,
    account: Annotated[
        str | None, Option(envvar="AWS_ACCOUNT_ID", help="Refuse ARNs of other accounts.")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Exit 1 if there is any notice.")] = False,
    json: Json = False,
) -> None:
    """Check manifests, offline."""
    manifests = load_files(files, region, account)
    resources = manifests.resources
    if strict and manifests.notices:
        raise Failed(f"{output.count(len(manifests.notices), 'notice')}, and --strict allows none.")
    if json:
        output.print_json([resource.document() for resource in resources])
    else:
        kinds = Counter(resource.kind for resource in resources)
        tally = ", ".join(f"{number} {kind}" for kind, number in kinds.items())
        output.say("valid: ", tally or "no resources")


def probe(
    files: Files, namespace: Namespace = None, stack: StackName = DEFAULT_STACK, json: Json = False
) -> None:
    """List each Discovery, and run each check once from this machine, with no thresholds."""
    resources = load_files(files).resources
    if namespace:
        resources = [each for each in resources if each.metadata.namespace in (namespace, "")]
    found, all_listed = _discovered(of_kind(Discovery, resources))
    checks = index_of([*{each.ref: each for each in (*found, *resources)}.values()]).checks
    for key in sorted({check.check for check in checks if check.spec.ttl}):
        output.warn(f"notice: {key} is a ttl check. It is pushed, and cannot be probed.")
    checks = [check for check in checks if not check.spec.ttl]
    asks_ssm = any(check.spec.os_service and check.targets for check in checks)
    document = connect(stack).context.settings.ssm_document if asks_ssm else ""
    account = Account(cache(usual_aws), document, time.time)
    results = [
        (check.spec, target, verdict)
        for check, verdicts in zip(checks, engine.run(_probe_all(checks, account)), strict=True)
        for target, verdict in zip(check.targets, verdicts, strict=True)
    ]
    if json:
        output.print_json([describe(*result) for result in results])
    elif results:
        header = ("WORKLOAD", "CHECK", "STATUS", "REASON", "TIME", "OUTPUT")
        output.table(header, (_row(*result) for result in results))
    else:
        where = f"these files and the namespace {namespace}" if namespace else "these files"
        output.warn(f"notice: no check selects a workload in {where}, so nothing was probed.")
    if not (all_listed and all(v.status.serves or check.advisory for check, _, v in results)):
        raise Exit(1)


def _discovered(discoveries: Sequence[Discovery]) -> tuple[list[Workload], bool]:
    """Lists each Discovery. Returns the workloads, and whether every listing worked and had any."""
    workloads, all_listed = [], True
    for discovery in discoveries:
        aws = Located(usual_aws(), discovery.spec.location, "probe", time.time)
        source = source_for(discovery, aws, FROM_HERE)
        title, namespace = discovery.ref.title, discovery.metadata.namespace
        try:
            found = source.list()
            if source.failure:
                raise source.failure
        except SOURCE_ERRORS as raised:
            output.warn(f"error: {title}: {SourceError.of(raised)}")
            all_listed = False
            continue
        output.warn(f"{title} finds {output.count(len(found), 'workload')}.")
        for notice in (*source.refusals, *source.notices):
            output.warn(f"notice: {title}: {notice}")
        workloads += [each.workload(namespace, valid_name(stem_of(each.member))) for each in found]
        all_listed &= bool(found) and not source.refusals
    return workloads, all_listed


async def _probe_all(checks: Sequence[IndexedCheck], account: Account) -> list[list[Verdict]]:
    prober = engine.Engine(engine.Network(AddressPolicy.parse(FROM_HERE)), account)
    return await asyncio.gather(*(prober.probe(each.spec, each.targets) for each in checks))


def _row(check: HealthCheck, target: Target, verdict: Verdict) -> tuple[output.Cell, ...]:
    word = "error" if verdict.reason is Reason.PROBER_ERROR else verdict.status.word
    took = f"{verdict.latency * 1000:.0f}ms"
    name = f"{check.name} (advisory)" if check.advisory else check.name
    return target.name, name, output.state(word), verdict.reason, took, verdict.output
