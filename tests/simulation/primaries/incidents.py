"""What can happen to a cluster. Each incident is a thread, and several overlap."""

from pulsemap.model.health import Reason, critical, prober_error
from tests.simulation.prober import ZONE_FAULTS

ALL = []


def incident(weight=1):
    return lambda method: ALL.extend([method.__name__] * weight) or method


class Incidents:
    def __init__(self, cluster):
        self.cluster, self.rig, self.random = cluster, cluster.rig, cluster.rig.random

    def _pause(self, *choices):
        seconds = self.random.choice(choices or (5, 60, 200, 700))
        self.rig.time.sleep(seconds * self.random.uniform(0.8, 1.2))

    def _holder(self):
        """A primary, and if it can, the one that gets the writes."""
        cluster = self.cluster
        serving = {*map(cluster.sink.host_of, cluster.sink.serving)}
        primaries = cluster.having("primary")
        return self.random.choice([e for e in primaries if e in serving] or primaries or [1])

    def _other(self, host):
        return self.random.choice([each for each in self.cluster.hosts if each != host])

    def _restart(self, host, as_primary):
        with self.cluster.being(host, "starting"):
            self.cluster.set(host, "primary", as_primary)
            self._pause(1, 100)

    # Servers

    @incident(3)
    def a_failover(self, returns_as_primary=False):
        """Returns the old primary and the new one."""
        cluster, old = self.cluster, self._holder()
        with cluster.being(old, "down"):
            self._pause(5, 100)
            cluster.set(new := self._other(old), "primary")
            self._pause(60, 700)
        self._restart(old, returns_as_primary)
        return old, new

    @incident(3)
    def a_stale_primary_returns(self):
        """Its successor may then fail too."""
        old, new = self.a_failover(returns_as_primary=True)
        self._pause()
        with self.cluster.being(new, self.random.choice(["down", "mute", "sick"])):
            self._pause(1, 200)
        if self.random.random() < 0.5:
            self.cluster.set(old, "primary", False)

    @incident(2)
    def a_switchover(self):
        new = self._other(old := self._holder())
        self.cluster.set(old, "primary", False)
        self._pause(0, 0, 30)
        self.cluster.set(new, "primary")

    @incident(3)
    def a_split_brain(self):
        rival = self._other(holder := self._holder())
        self.cluster.set(rival, "primary")
        self._pause(60, 800)
        if self.random.random() < 0.3:
            self.a_pin(rival)
        if loser := self.random.choice([holder, rival, None]):
            self.cluster.set(loser, "primary", False)

    @incident()
    def the_holder_misses_a_probe_during_a_split_brain(self):
        self.cluster.set(self._other(holder := self._holder()), "primary")
        self._pause(600)
        with self.cluster.being(holder, "blip"):
            self.rig.time.sleep(self.cluster.setting.interval * 0.8)

    @incident(2)
    def the_primary_hides_its_role(self):
        """As when Patroni dies and Postgres runs on."""
        with self.cluster.being(old := self._holder(), "mute"):
            self._pause(5, 100)
            self.cluster.set(self._other(old), "primary")
            self._pause(200, 700)

    @incident()
    def a_server_fails_for_a_while(self):
        word = self.random.choice(["down", "sick", "starting", "locked"])
        with self.cluster.being(self.random.choice(self.cluster.hosts), word):
            self._pause()

    @incident()
    def a_server_registers_again(self, host=None):
        """It may come back under another name."""
        cluster, host = self.cluster, host or self.random.choice(self.cluster.hosts)
        with cluster.holding(host), cluster.being(host, "deleted"):
            cluster.insist(lambda: cluster.operator.start_request("DELETE", cluster.names[host]))
            self._pause(1, 100)
            cluster.names[host] += "x" * (self.random.random() < 0.5 and cluster.sink.balancer)
            cluster.register(host)

    # Operators and other tools

    @incident(2)
    def a_freeze(self):
        cluster = self.cluster
        with cluster.holding("freeze"), cluster.being(None, "frozen"):
            cluster.command("freeze", put_back=self.random.random() < 0.5, lasting="1d")
            with cluster.being(None, "frozen!"):
                self._pause(300, 600)
                self.random.choice([self.a_failover, self.a_switchover])()
                self._pause(5, 400)
            cluster.command("freeze", end=True)

    @incident(2)
    def the_holder_is_pinned(self):
        self.a_pin(self._holder(), self.a_stale_primary_returns)

    @incident()
    def a_pin(self, host=None, meanwhile=lambda: None):
        cluster, host = self.cluster, host or self.random.choice(self.cluster.hosts)
        with cluster.holding(host), cluster.being(host, "pinned"):
            cluster.command("pin", cluster.names[host], lasting="1d")
            with cluster.being(host, "pinned!"):
                self._pause(60, 500)
                meanwhile()
            cluster.command("pin", cluster.names[host], end=True)

    @incident()
    def maintenance(self):
        cluster, host = self.cluster, self.random.choice(self.cluster.hosts)
        with cluster.holding(host), cluster.being(host, "maintenance"):
            cluster.command("maintenance", cluster.names[host], force=True, lasting="1d")
            self._pause()
            cluster.command("maintenance", cluster.names[host], end=True)

    @incident()
    def someone_else_adds_a_member(self):
        cluster, host = self.cluster, self.random.choice(self.cluster.hosts)
        if cluster.sink.kind != "LoadBalancer" and cluster.sink.serving:
            with cluster.holding(host):
                cluster.register_by_others(host)

    @incident()
    def the_sink_is_renamed(self):
        with self.cluster.holding("manifests"), self.cluster.being(None, "faults"):
            self.cluster.sink_name += "x"
            self.cluster.deploy()

    # The platform

    @incident(4)
    def aws_has_faults(self):
        with self.cluster.holding("faults"), self.cluster.being(None, "faults"):
            self.rig.fault_rate = self.random.choice([0.01, 0.03, 0.1])
            self._pause(200, 900)
            self.rig.fault_rate = 0

    @incident()
    def the_prober_is_cut_off(self):
        verdict = self.random.choice(
            [critical(Reason.TIMEOUT, "no answer"), prober_error("denied")]
        )
        with self.cluster.holding("prober"), self.cluster.being(None, "blind"):
            self.rig.cut_off = verdict
            self._pause()
            self.rig.cut_off = None

    def one_zone_vouches_for_a_dead_newcomer(self):
        cluster, holder = self.cluster, self._holder()
        self.rig.bad_zones[self.random.choice(cluster.setting.zones)] = "credulous"
        with cluster.being(holder, "down"), cluster.being(other := self._other(holder), "down"):
            self._pause(300)
            self.a_server_registers_again(other)
            self._pause(200)

    def a_zone_goes_bad(self):
        zone, fault = map(self.random.choice, (self.cluster.setting.zones, [*ZONE_FAULTS]))
        self.cluster.note(f"the zone {zone} is {fault}")
        self.rig.bad_zones[zone] = fault
