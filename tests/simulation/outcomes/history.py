"""One random history of a fleet in a world that does not forgive, judged by its outcomes."""

from functools import cache
from random import Random

from tests.simulation import sinks
from tests.simulation.commands import Operator
from tests.simulation.outcomes.changes import Changes
from tests.simulation.outcomes.hindsight import Hindsight
from tests.simulation.outcomes.incidents import ALL
from tests.simulation.outcomes.owners import Owners
from tests.simulation.outcomes.referee import Referee
from tests.simulation.outcomes.reports import Reports
from tests.simulation.outcomes.world import SOURCES, Setting, World
from tests.simulation.requests import STEP, Requests
from tests.simulation.rig import Rig

_LOOK = 4 * STEP  # Seconds between two judgements of the whole.
_COMMON = {"a_rollout": 4, "blue_turns_green": 2, "servers_break": 2}  # As they are in life.
_ORDERS = {"pinned?", "maintenance?", "draining", "frozen?"}


class OutcomeHistory:
    INCIDENTS = Changes

    def __init__(self, seed):
        self.setting = setting = self._adapted(_setting(random := Random(seed)))
        kinds = [e for e in sinks.KINDS if e.kind != "ELB" or setting.style not in ("ecs", "dns")]
        first, second = random.sample(kinds, 2)
        second = second if random.random() < 0.15 else None
        self.rig = rig = Rig(first, seed, second_kind=second, settings=self._stack_settings())
        self.time, self.random, rig.lags = rig.time, rig.random, True
        self.plan = _plan(setting, random)
        self.world = World(rig, setting)
        self.referee = rig.observer = Referee(self.world)
        self.reports = Reports(self.referee)
        self.requests = [Requests(each, setting.percent) for each in rig.sinks]

    def _adapted(self, setting):
        return setting

    def _stack_settings(self):
        return {}

    def _owners(self, operator):
        return Owners(operator, self.world)

    def play(self):
        with self.rig, Operator(self.rig) as operator:
            self.owners = self._owners(operator)
            self.incidents = self.INCIDENTS(self.owners, self.referee.note)
            story, deadline = self.time.spawn("story", self._story), self.time.now + 4 * 3600
            while not story.done:
                self.referee.require(self.time.now < deadline, "the story never ends")
                self.time.sleep(10)

    def _story(self):
        self._begin()
        self.time.spawn("referee", self._watch)
        self._settle()
        threads = []
        for name in self.plan:
            self.referee.note(name.replace("_", " ").upper())
            threads.append(self.time.spawn("incident", getattr(self.incidents, name)))
            self.time.sleep(self.random.choice([0, 10, 60, 150]) * self.random.random())
        while not all(each.done for each in threads):
            self.time.sleep(10)
        self._see_it_out()
        self.referee.judge_overload()
        self.reports.judge_the_end(self.owners.command)

    def _begin(self):
        owners, choice = self.owners, self.random.choice
        servers = [owners.start() for _ in range(self.setting.size)]
        owners.roll_out(deploy=True)
        for server in servers:
            owners.announce(server)
        self.time.sleep(20)
        for sink in self.rig.sinks:
            if isinstance(sink, sinks.Balancer):
                sink.warm_up, sink.notices = choice([0, 8, 30, 90]), choice([True, False])
            if sink.kind in ("TargetGroup", "Service") and self.random.random() < 0.1:
                sink.quota = self.setting.size + choice([0, 1])

    def _settle(self):
        """Once all serve, the fleet stands for one that has been steady for ever."""
        servers, began = self.world.servers.values(), self.time.now
        while not all("served" in each.flags for each in servers):
            self.referee.require(self.time.now < began + 600, "a healthy fleet never gets traffic")
            self.time.sleep(10)
        places = (e for each in self.referee.traffic.values() for e in each.places.values())
        for timeline in (self.world.sizes, *places, *(each.facts for each in servers)):
            timeline.backdate()

    def _see_it_out(self):
        """Waits until the last change has settled, and until any alarm is due."""
        traffic = self.referee.traffic.values()
        self.time.sleep(max(Hindsight(self.world, each).to_probe for each in traffic) + 80)
        if any("under" in each.alarm.now for each in traffic):
            self.time.sleep(self.random.choice([200, 550]))
        self.time.sleep(max(self.incidents.watch_until - self.time.now, 0))

    def _watch(self):
        world = self.world
        while True:
            self.referee.look()
            self.reports.look()
            views = [Hindsight(world, each) for each in self.referee.traffic.values()]
            for _ in range(_LOOK // STEP):
                self._apply_the_load()
                selected = world.without_a_checker()
                for view, requests in zip(views, self.requests, strict=True):
                    is_excused = self._is_asked_for(view) or "hidden ending" in view.stack
                    requests.sample(selected, view.probed, is_excused, world.need)
                    self.referee.require(not requests.complaint, requests.complaint)
                self.time.sleep(STEP)

    def _is_asked_for(self, view):
        """A floor below the load, a quota below the fleet and `requires` are choices too."""
        orders = (words & _ORDERS for words in (view.stack, *view.ever.values()))
        answered_at = min(each.answered_at for each in view.servers)
        is_unasked = not answered_at or "checks edited" in self.world.stack.ever(answered_at - STEP)
        # A server that left for maintenance, and is silent, is not put back even if none is in.
        rested = (each for each, words in view.ever.items() if "rested" in words)
        if self.setting.requires and (is_unasked or any(map(self.referee.is_silent, rested))):
            return True
        return any(orders) or self.world.need > view.least_floor or view.is_full

    def _apply_the_load(self):
        if not (world := self.world).need:
            return
        working = self.referee.traffic[self.rig.sink].hosts("serving") - self.rig.down
        for server in world.servers.values():
            server.causes["overloaded"] = int(server.host in working and len(working) < world.need)
        world.refresh()


def _plan(setting, random):
    """An incident that few settings allow is the likelier in those, so that none is rare."""
    fitting = [name for name, fits in ALL.items() if fits(setting)]
    return random.choices(fitting, [*map(_weight, fitting)], k=random.choice([1, 2, 2, 2, 3, 4]))


@cache
def _weight(incident):
    return (
        _COMMON.get(incident, 1)
        * 300
        / sum(bool(ALL[incident](_setting(Random(seed)))) for seed in range(300))
    )


def _setting(random):
    choice, chance = random.choice, lambda share: random.random() < share
    style = choice(["apply", "deploy", "deploy", "api", "api", "api", *SOURCES, "ec2"])
    is_named = style not in SOURCES
    pushes, expires = is_named and chance(0.2), style == "api" and chance(0.35)
    pushes |= expires and chance(0.4)
    dials = not pushes or chance(0.4)
    sizes = [1, 2, 3, 4, 4, 4, 4, 6, 6, *[6, 10] * (not (pushes or expires))]
    return Setting(
        style=style,
        size=30 if chance(0.015) and not (pushes or expires) else choice(sizes),
        percent=choice([50] * 8 + [0, 34, 75, 100]),
        interval=choice([20, 30, 30, 30]),
        failures=choice([1, 2, 3, 3]),
        successes=choice([1, 2, 2]),
        dials=dials,
        pushes=pushes,
        expires=expires,
        damps=dials and chance(0.12),
        nodes=is_named and chance(0.12),
        requires=dials and chance(0.08),
    )
