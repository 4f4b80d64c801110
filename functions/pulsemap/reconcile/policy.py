"""What a sync knows about a sink as a whole, besides its members."""

from dataclasses import dataclass, field

from pulsemap.health.overrides import Overrides
from pulsemap.model.endpoint import Listing, Observed
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.records.override import Override
from pulsemap.model.records.sink_state import Relapses, SinkState
from pulsemap.reconcile.capacity import peak_of
from pulsemap.reconcile.observed import Member


@dataclass(frozen=True)
class Policy:
    # True in manage mode. Otherwise pulsemap only takes members out, and puts the same ones back.
    registers: bool
    min_healthy_percent: int
    can_mark_unhealthy: bool
    may_be_empty: bool
    peak: int | None  # The most members that have served at once lately. None if none ever has.
    now: float
    runs_checks: bool = False
    is_full: bool = False  # AWS has refused an addition for want of room.
    sends_whole_list: bool = False
    exclusive: bool = False
    cached_for: float = 0  # Seconds from a removal until no client uses the member, if it is DNS.
    relapses: Relapses = field(default_factory=Relapses)
    freeze: Override | None = None
    unreadable_freeze: str = ""  # The error for an unreadable item that may be a freeze.

    @property
    def is_frozen(self) -> bool:
        return bool(self.freeze or self.unreadable_freeze)

    @property
    def why_frozen(self) -> str:
        return f"frozen {self.freeze.description}" if self.freeze else "the sink may be frozen"

    def manages(self, member: Member) -> bool:
        return self.registers and not member.foreign

    def may_add(self, member: Member) -> bool:
        is_barred = member.barred and not member.pinned
        if member.observed is Observed.DRAINING or member.is_ending or is_barred:
            return False
        return member.qualifies and (self.manages(member) or member.taken_out)


def policy_of(
    sink: Sink, state: SinkState, listing: Listing, overrides: Overrides, now: float
) -> Policy:
    spec = sink.spec
    return Policy(
        registers=spec.registers,
        min_healthy_percent=spec.guard.min_healthy_percent,
        can_mark_unhealthy=listing.can_mark_unhealthy,
        may_be_empty=listing.may_be_empty,
        peak=peak_of(state.capacity, now),
        now=now,
        runs_checks=listing.runs_checks,
        cached_for=state.cached_for and state.cached_for + listing.lag,
        relapses=state.relapses or Relapses(),
        freeze=overrides.freeze_of(sink.ref),
        unreadable_freeze=overrides.unreadable_freeze_of(sink.ref),
    )
