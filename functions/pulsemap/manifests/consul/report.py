"""The report of an import, which says whether each check was converted, changed or left out."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

from pulsemap.manifests.consul.envelopes import Check
from pulsemap.manifests.problems import Problem


class Outcome(StrEnum):
    CONVERTED = "converted"
    CHANGED = "changed"
    LEFT_OUT = "left out"


def _title(check: Check, owner: str) -> str:
    return f"{f'check {check.title!r}' if check.title else 'a check'} of {owner}"


@dataclass
class Report:
    notices: list[Problem]
    omissions: list[Problem] = field(default_factory=list)  # The services that got no Workload.
    _checks: dict[Check, tuple[str, list[str], bool]] = field(default_factory=dict)

    def record(self, check: Check, owner: str, *reasons: str, left_out: bool = False) -> None:
        """Records what happened to a check. It counts once, however many workloads it serves."""
        _, known, was_left_out = self._checks.get(check, ("", [], False))
        known += (reason.rstrip(".") for reason in reasons if reason.rstrip(".") not in known)
        self._checks[check] = owner, known, left_out or was_left_out

    def notice(self, check: Check, owner: str, cause: str, hint: str = "") -> None:
        text = f"{_title(check, owner)}: {cause}"
        self.notices.append(Problem(check.agent.file, check.fields.line, text, hint))

    @property
    def checks(self) -> list[tuple[Outcome, Problem]]:
        found = []
        for check, (owner, reasons, left_out) in self._checks.items():
            outcome = (
                Outcome.LEFT_OUT if left_out else Outcome.CHANGED if reasons else Outcome.CONVERTED
            )
            text = ": ".join(filter(None, [outcome, _title(check, owner), "; ".join(reasons)]))
            found.append((outcome, Problem(check.agent.file, check.fields.line, text)))
        return sorted(found, key=lambda pair: pair[1])

    @property
    def complete(self) -> bool:
        return not self.omissions and not any(left_out for *_, left_out in self._checks.values())

    @property
    def tally(self) -> str:
        outcomes = Counter(outcome for outcome, _ in self.checks)
        return ", ".join(f"{outcomes[outcome]} {outcome}" for outcome in Outcome)
