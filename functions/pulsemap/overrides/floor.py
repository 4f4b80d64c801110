"""Judges workloads that are to go into maintenance against the floors, all together."""

from collections.abc import Collection
from dataclasses import dataclass

from pulsemap.context import Context
from pulsemap.model.resource import Ref
from pulsemap.overrides.headroom import Headroom
from pulsemap.reports.overview import Overview


class BreaksTheFloor(Exception):
    pass


@dataclass(frozen=True)
class Leaving:
    headroom: Headroom
    workloads: list[Ref]  # The subjects that are workloads, and the workloads on the others.

    @classmethod
    def read(cls, context: Context, subjects: Collection[Ref], peers: bool = True) -> "Leaving":
        return cls.of(Headroom(Overview.about(context, subjects, peers)), subjects)

    @classmethod
    def of(cls, headroom: Headroom, subjects: Collection[Ref]) -> "Leaving":
        """Its overview must be about these subjects, and may be about others too."""
        wanted, indexed = set(subjects), headroom.overview.index.workloads
        return cls(headroom, [e.workload.ref for e in indexed if wanted.intersection(e.owners)])

    @property
    def overview(self) -> Overview:
        return self.headroom.overview

    def judge(self, force: bool) -> str:
        """Returns how the floors would be broken, if at all. Unless forced, it raises that."""
        breaches = "; ".join(self.headroom.below_the_floor(set(self.workloads)))
        if breaches and not force:
            raise BreaksTheFloor(f"this breaks the floor: {breaches}")
        return breaches
