"""Judges workloads that are to go into maintenance against the floors, all together."""

from collections.abc import Collection
from dataclasses import dataclass

from pulsemap.context import Context
from pulsemap.model.resource import Ref
from pulsemap.reports import drain
from pulsemap.reports.overview import Overview


class BreaksTheFloor(Exception):
    pass


@dataclass(frozen=True)
class Leaving:
    overview: Overview
    workloads: list[Ref]  # The subjects that are workloads, and the workloads on the others.

    @classmethod
    def read(cls, context: Context, subjects: Collection[Ref], peers: bool = True) -> "Leaving":
        return cls.of(Overview.about(context, subjects, peers), subjects)

    @classmethod
    def of(cls, overview: Overview, subjects: Collection[Ref]) -> "Leaving":
        """The overview must be about these subjects, and may be about others too."""
        wanted, indexed = set(subjects), overview.index.workloads
        return cls(overview, [e.workload.ref for e in indexed if wanted.intersection(e.owners)])

    def judge(self, force: bool) -> str:
        """Returns how the floors would be broken, if at all. Unless forced, it raises that."""
        breaches = "; ".join(drain.below_the_floor(self.overview, set(self.workloads)))
        if breaches and not force:
            raise BreaksTheFloor(f"this breaks the floor: {breaches}")
        return breaches
