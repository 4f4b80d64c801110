"""Decides whether a workload qualifies for a sink that `requires` checks, by their last answers."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from pulsemap.health.assessment import Assessment, CheckResult
from pulsemap.model.health import Health

REQUIRES = "the sink requires"


class Standing(IntEnum):
    """From best to worst. The worst among the required checks decides."""

    PASSES = 0
    # The server last answered with a pass, and now does not answer. It may have been demoted
    # meanwhile, so only the floor can put it back.
    SILENT = 1
    UNKNOWN = 2  # It is never added, and its other checks decide whether it stays.
    FAILS = 3


class Qualification(NamedTuple):
    standing: Standing
    why: str = ""


def qualification(assessment: Assessment, required: Sequence[str]) -> Qualification:
    found = [Qualification(Standing.PASSES)]
    for name in required:
        results = (*assessment.results, *assessment.advice)
        named = [_judge(each) for each in results if each.check and each.name == name]
        lacking = f"{REQUIRES} {name}, which does not select it"
        found += named or [Qualification(Standing.UNKNOWN, lacking)]
    return max(found)


def _judge(result: CheckResult) -> Qualification:
    why = f"{REQUIRES} {result.summary}"
    if result.last_answer is False and result.proven:
        return Qualification(Standing.FAILS, why)
    if not result.last_answer:  # A check that has never passed anywhere may be a typo.
        return Qualification(Standing.UNKNOWN, why)
    is_failing = result.status is Health.CRITICAL or (result.probed and result.probed.failures)
    if is_failing or result.doubtful:
        return Qualification(Standing.SILENT, why)
    return Qualification(Standing.PASSES)
