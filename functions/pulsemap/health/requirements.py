"""Decides whether a workload qualifies for a sink that `requires` checks, by their last answers."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum

from pulsemap.health.assessment import Assessment, CheckResult
from pulsemap.model.health import Health

REQUIRES = "the sink requires"


class Standing(IntEnum):
    """From best to worst. The worst among the required checks decides. Only a pass is added."""

    PASSES = 0
    UNKNOWN = 1  # Its other checks decide whether it stays.
    SILENT = 2  # It does not answer, so its role may have changed.
    FAILS = 3


@dataclass(frozen=True)
class Qualification:
    standing: Standing
    why: str = ""
    since: float = 0  # When a required check last changed its status.
    is_new: bool = False  # A required check has yet to give its first result.
    denied_at: float = 0  # When the server last began to answer that it is not the primary.


def results_of(assessment: Assessment, names: Collection[str]) -> list[CheckResult]:
    results = (*assessment.results, *assessment.advice)
    return [each for each in results if each.check and each.name in names]


def qualification(assessment: Assessment, required: Collection[str]) -> Qualification:
    results = results_of(assessment, required)
    lacking = set(required) - {each.name for each in results}
    found = [(Standing.PASSES, ""), *map(_judge, results)]
    found += ((Standing.UNKNOWN, f"{REQUIRES} {e}, which does not select it") for e in lacking)
    of_role = [each for each in results if each.asks_for_primary] or results
    return Qualification(
        *max(found),
        since=max((each.since or 0 for each in results), default=0),
        is_new=any(map(_is_new, results)),
        denied_at=max((each.probed.denied_at for each in of_role if each.probed), default=0),
    )


def _judge(result: CheckResult) -> tuple[Standing, str]:
    why = f"{REQUIRES} {result.summary}"
    if not result.proven:  # A check that has never passed anywhere may be a typo.
        return Standing.UNKNOWN, why
    if result.last_answer is False:
        return Standing.FAILS, why
    if result.returns_at and not result.advisory:  # It passes, and only its health keeps it out.
        return Standing.PASSES, ""
    if result.status is Health.CRITICAL and not (result.stale or result.blind):
        return Standing.SILENT, why
    if result.last_answer and not (result.doubtful or (result.probed and result.probed.failures)):
        return Standing.PASSES, ""
    return Standing.UNKNOWN, why


def _is_new(result: CheckResult) -> bool:
    if probed := result.probed:
        return probed.status is Health.PENDING and not (probed.failures or probed.prober_error)
    return result.status is Health.PENDING
