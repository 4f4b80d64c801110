"""Registrations at a steady rate, while `index` and the sweep take turns call by call.

The first sweep rebuilds the index. Only the rounds that are queued meanwhile run, so no
newcomer is helped by a regular round. A probe counts as made when its whole round has ended.
"""

from itertools import count

from benchmarks.apart import modelled
from benchmarks.rig import sqs_event
from benchmarks.scale.steps import make_a_rebuild_due
from benchmarks.scale.turns import Turns
from pulsemap import wiring

RATE = 20  # Registrations a second.
SWEEPS, _PAUSE = 3, 10  # The sweeps start this many seconds apart, or one after another.
_POLL = 0.25  # Lambda polls a stream four times a second.
_PATIENCE = 60  # Seconds after the last registration.


class Race:
    def __init__(self, rig, fleet):
        self._rig, self._cloud, self._fleet = rig, rig.cloud, fleet
        self.turns, self._ended = Turns(rig.cloud), None
        self._aws = {function: self.turns.clients(function) for function in ("index", "sweep")}
        self.unprobed, self.delays, self.refused, self.failed_sweeps = {}, [], 0, 0

    def _goes_on(self):
        return not self._ended or (self.unprobed and self._cloud.now < self._ended + _PATIENCE)

    def _succeeds(self, function, event):
        answer = self._rig.invoke(function, event, aws=self._aws[function])
        self.turns.work(function)
        return answer is not None

    def sweep(self):
        try:
            for _ in range(SWEEPS):
                self.turns.sleep(1)
                started = self._cloud.now
                succeeded = self._succeeds("sweep", {})
                took = self._cloud.now - started
                self.failed_sweeps += not succeeded or took > wiring.FUNCTIONS["sweep"].timeout
                self.turns.sleep(max(0, _PAUSE - 1 - took))
        finally:
            self._ended = self._cloud.now

    def register(self):
        for number in count():
            if self._ended:
                return
            if name := self._fleet.register(
                self._rig, number % self._fleet.apps_to_join, f"r{number}"
            ):
                self.unprobed[name] = self._cloud.now
            self.refused += not name
            self.turns.sleep(1 / RATE)

    def index(self):
        while self._goes_on():
            if records := self._cloud.table.stream_records("index"):
                any(self._succeeds("index", {"Records": records}) for _ in range(wiring.DELIVERIES))
            else:
                self.turns.sleep(_POLL)

    def probe(self):
        while self._goes_on():
            for body in self._rig.take_due("probe"):
                self._rig.verdicts.probed.clear()
                with self._rig.measuring() as meters:
                    self._rig.invoke("probe", sqs_event(body))
                used = meters["probe"]
                ended = self._cloud.now + modelled("probe", used["cpu"], used["calls"])
                newcomers = self._rig.verdicts.probed & self.unprobed.keys()
                self.delays += [ended - self.unprobed.pop(name) for name in newcomers]
            self.turns.sleep(1 / RATE)


def measure(rig, fleet):
    rig.apart, conflicts = lambda function, event: False, rig.cloud.counts["conflicts"]
    race = Race(rig, fleet)
    make_a_rebuild_due(rig)
    with rig.holding("probe"):
        race.turns.run(race.sweep, race.register, race.index, race.probe)
    print(
        f"  With {RATE} registrations a second: {race.failed_sweeps} of {SWEEPS} sweeps failed, "
        f"and {rig.cloud.counts['conflicts'] - conflicts:,} writes met a conflict\n"
        f"    {len(race.delays):,} newcomers were probed, the slowest after a modelled "
        f"{max(race.delays, default=0):.1f}s; {len(race.unprobed):,} were not within "
        f"{_PATIENCE}s, and {race.refused:,} were refused"
    )
    for queue in (
        "dispatch",
        "sync",
    ):  # No figure needs these syncs, and there is one for each sink.
        rig.cloud.messages[queue].clear()
