"""An Auto Scaling group's instance refresh, which moto does not have."""

import math
import uuid
from collections.abc import Mapping, Set
from dataclasses import dataclass, field


@dataclass
class Refresh:
    """It goes on as soon as new instances are warm, and does not wait for old ones to drain."""

    old: list[str]  # The instances to replace.
    warm_up: float
    least: int  # The percentages of the desired capacity that are to be ready, and to exist.
    most: int | None
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    status: str = "InProgress"
    left: int = 0

    def step(
        self, desired: int, ages: Mapping[str, float], present: Set[str]
    ) -> tuple[list[str], int]:
        """Returns the instances to terminate now, and how many extra ones the group may have.

        `ages` has the seconds for which each instance has been in service.
        """
        if self.status != "InProgress":
            return [], 0
        old = [each for each in self.old if each in ages]
        ready = len(old) + sum(age >= self.warm_up for e, age in ages.items() if e not in self.old)
        self.left = len(present & {*self.old})
        if not self.left and ready >= desired:
            self.status = "Successful"
        least = math.ceil(desired * self.least / 100)
        surge = desired * (self.most or 100) // 100 - desired
        # If neither percentage leaves room, one of them gives way by one instance.
        if least >= desired and not surge:
            least, surge = (desired, 1) if self.most else (desired - 1, 0)
        doomed = old[: max(ready - least, 0)]
        return doomed, min(surge, len(old) - len(doomed))
