"""What goes wrong by itself: in servers, in listings, and in AWS."""

from tests.simulation.compute import SOURCE_FAULTS
from tests.simulation.outcomes.incidents import Incidents, incident
from tests.simulation.outcomes.world import NODES, SOURCES


class Faults(Incidents):
    # Servers and the network

    @incident()
    def servers_break(self):
        self._suffer("broken", self._some())

    @incident(lambda setting: setting.dials)
    def servers_work_and_fail_their_checks(self):
        self._suffer("unreachable", self._some())

    @incident(lambda setting: setting.repeats)
    def servers_lose_the_api(self):
        self._suffer("no API", self._some(0.3, 0.8, 1, 1), (200, 400))

    @incident(lambda setting: setting.dials)
    def a_server_fails_one_probe(self):
        self._suffer("unreachable", self._some(0), [self.setting.interval * 0.8], for_good=0)

    @incident(lambda setting: setting.dials and setting.successes > 1)
    def a_dead_server_passes_one_probe(self):
        self._pause(60)
        self._suffer("broken", servers := self._some(0), [150], for_good=0)
        self._pause(self.setting.interval * 0.8)
        self._suffer("broken", servers)

    @incident(lambda setting: setting.damps)
    def a_server_flaps(self):
        servers, interval = self._some(0), self.setting.interval
        for _ in range(3):
            self._suffer("broken", servers, [interval * (self.setting.failures + 1)], for_good=0)
            self._pause(interval * (self.setting.successes + 1))

    @incident(lambda setting: setting.nodes)
    def a_node_fails(self):
        self._suffer(f"node {self.random.choice(NODES)} is down")

    @incident(lambda setting: setting.requires)
    def a_server_returns_and_does_not_say_its_role(self):
        for server in self._some(0):
            self.world.begin("mute", server)
            self._suffer("broken", [server], [150, 300], for_good=0)
            self._suffer("mute", [server], for_good=0)
            self.world.end("mute", server)

    @incident(lambda setting: setting.dials and setting.size >= 6 and setting.percent == 50)
    def a_short_fault_overloads_the_rest(self):
        """Those in traffic fail for as long as they are too few."""
        self.world.need = self.setting.size * 7 // 10
        if self.rig.sink.has_verdicts:
            self.rig.sink.warm_up = 90
        self.note(f"the load takes {self.world.need} servers")
        just_long_enough = self.setting.interval * self.setting.failures
        self._suffer("broken", self._some(0.42), [120, just_long_enough], for_good=0)
        self._watch(1000)

    # Sources

    @incident(lambda setting: setting.style in SOURCES)
    def listings_go_wrong(self):
        with self.owners.holding("source"):
            self.world.listing_fault = self.random.choice([*SOURCE_FAULTS, "finds nothing"])
            self.note(f"each listing {self.world.listing_fault}")
            self._suffer("bad listings")

    @incident(lambda setting: setting.style in SOURCES)
    def listings_leave_servers_out(self):
        self._suffer("hidden", self._some(), (35, 35, 200, 400), for_good=0.3)

    @incident(lambda setting: setting.style in SOURCES and setting.size >= 4)
    def all_servers_but_one_lose_their_tag(self):
        self._suffer("hidden", self._some(1)[1:], [400])

    @incident(lambda setting: setting.style in SOURCES)
    def one_fault_hides_servers_from_listings_and_probes(self):
        servers = self._some(0.8, 1, 1)
        self.time.spawn("incident", lambda: self._suffer("hidden", servers))
        self._suffer("unreachable", servers)

    # The platform

    @incident()
    def the_probes_stop(self):
        with self.owners.holding("probes"):
            self.time.spawn("incident", self.servers_work_and_fail_their_checks)
            self._pause(1, 150)
            self._suffer("blind", lasting=[300, 500])

    @incident(lambda setting: setting.size >= 3 and not setting.pushes)
    def the_probes_end_and_a_server_recovers_unseen(self):
        with self.owners.holding("probes"):
            self.time.spawn("incident", lambda: self._suffer("broken", self._some(0), [300], 0))
            self._pause(150)
            self._suffer("blind", for_good=1)
            self._watch(1400 * self.rig.sink.has_verdicts)

    @incident()
    def the_functions_stop(self):
        halted = self.random.choice(
            [{"sync"}, {"sync", "sweep", "dispatch", "stream", "index", "discover"}]
        )
        with self.owners.holding("manifests", "maintenance", "pin", "freeze"):
            self.rig.halted = halted
            with self._marking("all halted" if "sweep" in halted else "syncs halted"):
                self._suffer("halted", lasting=[200, 700], for_good=0)
            self.rig.halted = set()

    @incident()
    def aws_is_unreliable(self):
        with self.owners.holding("faults"):
            self.rig.fault_rate = self.random.choice([0.003, 0.01, 0.03])
            self._suffer("faults", lasting=[100, 300], for_good=0)
            self.rig.fault_rate = 0
