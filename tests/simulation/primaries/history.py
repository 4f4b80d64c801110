"""One random history of a database cluster: failovers, split brains and stale primaries."""

from tests.simulation import sinks
from tests.simulation.commands import Operator
from tests.simulation.primaries.cluster import Cluster, Setting
from tests.simulation.primaries.incidents import ALL, Incidents
from tests.simulation.primaries.referee import Referee
from tests.simulation.rig import Rig


class PrimaryHistory:
    requests = ()  # With no checker, writes would go to replicas, so there is nothing to compare.

    def __init__(self, seed):
        zones = ("a", "b", "c") if seed % 3 == 1 else ()
        self.rig = rig = Rig(sinks.KINDS[seed % 5], seed, zones)
        self.time, choice = rig.time, rig.random.choice
        rig.lags, rig.page_size = True, choice([None, None, None, 1])
        if isinstance(rig.sink, sinks.Balancer):
            rig.sink.warm_up = choice([0, 8, 30])
        self.setting = Setting(
            check=choice(["advisory", "advisory", "plain", "plain", "http", "undeclared"]),
            size=choice([2, 3, 3, 4]),
            mode="manage"
            if rig.sink.kind == "LoadBalancer"
            else choice(["manage", "manage", "gate"]),
            interval=choice([20, 30]),
            zones=zones,
        )
        self.plan = rig.random.choices(ALL, k=rig.random.randint(1, 4))
        if self.setting.check == "undeclared":  # It is promised only this much.
            self.plan = ["a_stale_primary_returns"]
        self.plan += ["a_zone_goes_bad"] * (bool(zones) and choice([0, 1]))
        if zones and self.setting.check == "plain" and "a_zone_goes_bad" not in self.plan:
            self.plan.append("one_zone_vouches_for_a_dead_newcomer")
        self.referee = rig.observer = Referee(rig)

    def play(self):
        with self.rig, Operator(self.rig) as operator:
            self.cluster = self.referee.cluster = Cluster(operator, self.setting, self.referee.note)
            story, deadline = self.time.spawn("story", self._story), self.time.now + 6 * 3600
            while not story.done:
                self.referee.require(self.time.now < deadline, "the story never ends")
                self.time.sleep(20)
                self.referee.look()

    def _story(self):
        self._begin()
        self.cluster.play(self.plan, Incidents(self.cluster))
        self.time.sleep(self.rig.random.choice([0, 500]))
        self._end_well()

    def _begin(self):
        """Some sinks begin as an earlier release would leave them, with every primary inside."""
        cluster, is_upgraded = self.cluster, self.rig.random.random() < 0.15
        is_upgraded &= self.setting.check != "undeclared"
        with cluster.being(None, "shared" if is_upgraded else "faults"):
            for host in (1, 2) if is_upgraded else (1,):
                cluster.set(host, "primary")
            for host in cluster.hosts if self.setting.mode == "gate" else ():
                cluster.register_by_others(host)
            if is_upgraded:
                cluster.deploy(exclusive=False)
            for host in cluster.hosts:
                cluster.register(host)
            self.time.sleep(100 * is_upgraded)
            cluster.deploy()
        self.time.sleep(self.rig.random.choice([150, 500]))

    def _end_well(self):
        """An operator leaves one primary, and pins it if `status` asks for a choice."""
        cluster, require = self.cluster, self.referee.require
        chosen = self.rig.random.choice(cluster.having("primary") or [1])
        for host in cluster.hosts:
            cluster.set(host, "primary", host == chosen)
        self.time.sleep(420)
        if "TwoPrimaries" in cluster.command("status").text:
            with cluster.being(chosen, "pinned"):
                cluster.command("pin", cluster.names[chosen], lasting="3m")
                self.time.sleep(300)
        serving = sorted(map(cluster.sink.host_of, cluster.sink.serving))
        require(serving == [chosen], f"in the end the sink has {serving}, and not host {chosen}")
        status = cluster.command("status")
        require("TwoPrimaries" not in status.text, f"in the end, status says: {status.text}")
        calls = len(cluster.sink.calls)
        self.time.sleep(70)
        require(len(cluster.sink.calls) == calls, "a steady cluster caused calls")
