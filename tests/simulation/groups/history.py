"""One random history of an Auto Scaling group: scaling, refreshes, deaths and replacements."""

from tests.simulation import sinks
from tests.simulation.commands import Operator
from tests.simulation.groups.group import LAUNCHING, TERMINATING, THEIRS, Group
from tests.simulation.groups.incidents import ALL, Incidents
from tests.simulation.groups.referee import Referee
from tests.simulation.groups.world import Setting, World
from tests.simulation.rig import Rig

_SIZES = {
    "two_servers_die": [10],
    "every_server_dies": [1, 1, 2, 5],
    "most_are_terminated": [4, 10],
    "most_give_way_to_a_bad_image": [4, 10],
    "a_bad_launch_beside_a_dead_server": [4, 10],
}


class GroupHistory:
    requests = ()  # The referee judges each instance's end instead.

    def __init__(self, seed):
        zones = ("a", "b", "c") if seed % 7 == 1 else ()
        self.rig = rig = Rig(sinks.KINDS[seed % 5], seed, zones, compute=Group)
        self.time, self.group, choice = rig.time, rig.compute, rig.random.choice
        rig.lags = True
        if isinstance(rig.sink, sinks.Balancer):
            rig.sink.warm_up, rig.sink.notices = choice([0, 8, 30]), choice([False, True])
        modes = ["manage"] * 5 + ["gate", "gate", "observe"] * (rig.sink.kind != "LoadBalancer")
        self.plan = rig.random.choices(ALL, k=rig.random.randint(1, 4))
        # Some incidents try the rules hardest in a group of one size, or with no sink to help.
        sizes = next(filter(None, map(_SIZES.get, self.plan)), [1, 2, 3, 4, 5, 10])
        modes += ["none"] * (8 if "every_server_dies" in self.plan else 1)
        self.setting = Setting(
            size=choice(sizes),
            await_healthy=choice([None, 240, 240, 300]),
            drain=choice([None, 300, 300, 400]),
            replace_after=choice([None, 240, 240, 300, 300]),
            mode=choice(modes),
            interval=choice([15, 20]),
            zones=zones,
        )
        self.group.is_attached = self.setting.mode in ("gate", "observe")
        self.group.lost_events, self.group.reuses = choice([0, 0, 0.3, 1]), choice([0, 0, 0, 1])
        if transition := choice([None, None, None, LAUNCHING, TERMINATING]):
            theirs = {"LifecycleTransition": transition, "DefaultResult": "CONTINUE"}
            self.group.hooks[THEIRS] = theirs | {"HeartbeatTimeout": choice([30, 200])}
        self.referee = rig.observer = Referee(rig)

    def play(self):
        with self.rig, Operator(self.rig) as operator:
            self.world = self.referee.world = World(operator, self.setting, self.referee.note)
            story, deadline = self.time.spawn("story", self._story), self.time.now + 6 * 3600
            while not story.done:
                self.referee.require(self.time.now < deadline, "the story never ends")
                self.time.sleep(5)
                self.group.settle()
                self.referee.look()

    def _story(self):
        self.group.desired = self.setting.size
        self.time.sleep(220)
        with self.world.being(None, "unhooked"):
            self.world.deploy()
            self.time.sleep(150)
        self.time.sleep(self.rig.random.choice([0, 300]))
        self.world.play(self.plan, Incidents(self.world))
        self.time.sleep(self.rig.random.choice([0, 700]))
        self._end_well()
        self._replace_one()
        self._judge_records()
        with self.world.being(None, "unhooked"):
            self.world.deploy(has_discovery=False)
            self.referee.on_unhooked()

    def _end_well(self):
        """The owners mend every server, and the group and the sink come to rest."""
        group, sink, require = self.group, self.rig.sink, self.referee.require
        self.referee.note("ALL IS MENDED")
        for host in group.instances:
            self.world.set(host, "dead", False)
            self.world.set(host, "broken", False)
        self._await_rest()
        wanted, serving = {*group.having("InService")}, {*map(sink.host_of, sink.serving)}
        # A gated sink keeps an instance that may start again, or that pulsemap never saw in it.
        if self.setting.mode == "gate":
            serving -= {*group.having("Warmed"), *self.referee.unseen}
        is_right = serving == wanted or not self.setting.steers
        require(is_right, f"in the end the sink has {sorted(serving)}, and not {sorted(wanted)}")

    def _judge_records(self):
        require = self.referee.require
        told = " ".join(each["Message"] for each in self.rig.notified)
        for id_ in map(sinks.instance_of, self.referee.ended):
            events = self.rig.context.table.history.read(0, f"Workload/default/{id_}")
            is_recorded = {"replaced", "abandoned"} & {each.what for each in events}
            is_excused = "faults" in self.world.stack.ever(0)
            require(is_recorded or is_excused, f"the end of {id_} is not in the history")
            require(id_ in told, f"nobody was notified of the end of {id_}")

    def _await_rest(self):
        self.time.sleep(200)
        while self.group.having("Pending", "Terminating", "Warmed:Pending"):
            self.time.sleep(20)
        self.time.sleep(330)

    def _replace_one(self):
        """One server of a healthy group dies, and it alone is replaced."""
        setting, ended, hosts = self.setting, self.referee.ended, self.group.having("InService")
        # The last replacement's successors are on trial, so one of the older servers dies.
        elders = [
            e
            for e in hosts
            if not ended
            or "in service" in self.world.servers[e].always(self.referee.ended_at - 300)
        ]
        if setting.replace_after and setting.mode != "observe" and len(hosts) > 1 and elders:
            expected = [*ended, elders[0]]
            self.group.loses_an_answer = self.rig.random.random() < 0.5
            self.world.set(elders[0], "dead")
            self.time.sleep(setting.replace_after + 300)
            self.referee.require(
                ended == expected, f"host {elders[0]} is dead, and was not replaced"
            )
