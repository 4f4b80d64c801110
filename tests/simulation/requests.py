"""Counts the requests that are lost with pulsemap, and that would be lost with no health checker.

Clients send 100 requests a second, which a sink spreads evenly over its members in traffic. With no
checker those are all selected servers, at once, less any that a balancer's own check finds dead.
"""

from dataclasses import dataclass

from tests.simulation.sinks import JOINING, OUT, UNHEALTHY

STEP = 5  # Seconds between two samples.

_RATE = 100
_TOLERATED = 30 * _RATE


@dataclass
class Losses:
    sent: float = 0
    with_pulsemap: float = 0
    without: float = 0

    def __add__(self, other):
        return Losses(*(mine + vars(other)[name] for name, mine in vars(self).items()))


class Requests:
    def __init__(self, sink, percent):
        self.sink, self.rig, self.losses = sink, sink.rig, Losses()
        # A floor of one half may be made up of dead servers alone, which doubles their share.
        self._factor = 100 / min(percent, 50) if percent else None
        self._changed_at, self._last, self._excess = 0, None, 0

    def sample(self, selected, settled_since, is_excused, need=0):
        """`is_excused` says that an operator chose the loss, or that no checker could avoid it."""
        sink, down = self.sink, self.rig.down
        # With no member in service, a balancer and Cloud Map's DNS use all that they have.
        keys = sink.serving or sink.keys(UNHEALTHY, JOINING if sink.balancer else OUT)
        lost = self._share({sink.host_of(key) for key in keys}, need)
        notices = sink.has_verdicts and sink.notices
        lost_without = self._share((selected - down if notices else selected) or selected, need)
        self.losses += Losses(*(each * _RATE * STEP for each in (1, lost, lost_without)))

        # Any checker needs time to learn that a server has started, failed or ended.
        if (state := (selected, selected & down, down - selected)) != self._last:
            self._changed_at, self._last = sink.time.now, state
        if self._factor and not is_excused and self._changed_at <= settled_since:
            self._excess += (lost - self._factor * lost_without) * _RATE * STEP
            self._excess = max(self._excess, 0)

    def _share(self, hosts, need):
        working = len(hosts - self.rig.down)
        return 1 - working / max(len(hosts), need, 1)

    @property
    def complaint(self):
        lost, without = self.losses.with_pulsemap, self.losses.without
        text = f"{lost:.0f} requests are lost, and {without:.0f} would be without pulsemap"
        return text if self._excess > _TOLERATED else None
