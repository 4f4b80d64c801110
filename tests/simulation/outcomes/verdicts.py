"""The earliest that a check's thresholds and damping let a server pass, by its probes."""

from tests.simulation.outcomes.world import DAMPING


class Verdict:
    def __init__(self, setting):
        self._setting, self._run, self._run_began = setting, [], 0
        self._is_critical, self._returned_at, self._wait = False, 0, 0
        self._has_passed, self._failed_at, self._failures = False, 0, 0
        self._probed_at = 0

    def passed_at(self, now):
        """The last moment at which the verdict may have been a pass."""
        return (self._failed_at if self._is_critical else now) * self._has_passed

    def fold(self, passed, now):
        setting, last, self._probed_at = self._setting, self._probed_at, now
        if not (passed or self._has_passed) and now - last < setting.interval / 2:
            return  # A newcomer's first probe and its first round may count as one failure.
        if self._run[-1:] != [passed]:
            self._run, self._run_began = [], now
        self._run.append(passed)
        if not passed and len(self._run) == setting.failures and not self._is_critical:
            has_flapped = (
                setting.damps and self._failures and now - self._returned_at < DAMPING["max"] - 10
            )
            self._is_critical, self._wait = True, 2 * DAMPING["base"] * bool(has_flapped)
            self._failed_at, self._failures = now, self._failures + self._has_passed
        has_waited = now - self._run_began >= self._wait - 10
        if passed and self._is_critical and len(self._run) >= setting.successes and has_waited:
            self._is_critical, self._returned_at = False, now
        self._has_passed |= passed and not self._is_critical
