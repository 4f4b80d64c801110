"""One random history: a fleet is set up, incidents overlap under faults, and all must end well."""

from tests.simulation import incidents, sinks
from tests.simulation.commands import Operator
from tests.simulation.fleet import Fleet, Setting, checks, workload
from tests.simulation.referee import Referee
from tests.simulation.requests import STEP, Requests
from tests.simulation.rig import Rig
from tests.simulation.truth import Spec, Truth
from tests.support.documents import document

_STRANGER = "stranger", 249
_ORDERS = {"pinned", "maintenance", "frozen", "reaped", "removed by others"}
_PATIENCE = 600  # Seconds for all to be well, once nothing goes wrong any more.


class History:
    def __init__(self, seed, sweeps=True, only=None):
        """`only` narrows the kinds of incident that may happen."""
        zones = ("a", "b", "c") if seed % 3 == 1 else ()
        kind = sinks.RecordSet if seed % 17 in (2, 7, 14) else sinks.KINDS[seed % 4]
        self.rig = rig = Rig(kind, seed, zones)
        self.random, self.time, self.sink, self._only = rig.random, rig.time, rig.sink, only
        rig.sweeps, rig.lags, rig.among_many = sweeps, True, seed % 7 == 6
        rig.page_size = {1: 2, 2: 3, 3: 4, 4: 1}.get(seed % 13)
        rig.large_above = {3: 3, 4: 4, 5: 2, 6: 3}.get(seed % 13)
        self._repair, self._ordered_at = lambda: None, 0
        self.setting = self._choose_setting(seed, zones)
        self.truth = Truth(self.sink, self.setting.mode)
        self.referee = rig.observer = Referee(rig, self.truth, self.setting)
        self.requests = [Requests(self.sink, self.setting.percent)]

    def _choose_setting(self, seed, zones):
        choice, sink = self.random.choice, self.sink
        adopted = sink.kind != "LoadBalancer" and choice([True, False])
        if isinstance(sink, sinks.Balancer):
            sink.warm_up, sink.notices = choice([0, 8, 30, 90]), choice([True, False])
            sink.has_verdicts = sink.kind == "ELB" or choice([True, True, True, False])
        style = choice(["apply", "deploy", "api", "api", *["discover"] * adopted])
        return Setting(
            style="source" if seed % 19 in (3, 6, 10, 17) else style,
            adopted=adopted,
            mode=choice(["gate", "gate", "manage"]) if adopted else "manage",
            percent=choice([0, 34, 50, 50, 50, 75, 100]),
            interval=choice([20, 30]),
            reap_after=choice([None, 60]),
            zones=zones,
            failures=choice([1, 2, 3]) if zones else 2,
            shares=seed % 5 in (1, 2),
            damps=seed % 11 in (1, 3, 5),
            requires=seed % 23 in (5, 9, 12, 16, 20),
        )

    def play(self):
        with self.rig, Operator(self.rig) as operator:
            self.fleet = Fleet(operator, self.truth, self.referee, self.setting)
            self.incidents = incidents.Incidents(self.fleet)
            self._await(self.time.spawn("story", self._story), 4 * 3600, "the story never ends")

    def _await(self, process, patience, complaint):
        deadline = self.time.now + patience
        while not process.done:
            self.referee.require(self.time.now < deadline, complaint)
            self.time.sleep(10)

    def _story(self):
        self._begin()
        self.time.spawn("clients", self._send_requests)
        self.rig.fault_rate = self.random.choice([0, 0.003, 0.01, 0.03])
        self._let_things_happen()
        self.rig.fault_rate = 0
        self.referee.note("the faults end")
        self._end_well()
        if self.random.random() < 0.15:
            self._stay_quiet()
        if self.random.random() < 0.3:
            self._let_go()

    def _send_requests(self):
        fleet, truth, (requests,) = self.fleet, self.truth, self.requests
        while fleet.mode != "gone":
            specs = (each for each in fleet.specs.values() if each.colour == fleet.colour)
            selected = {each.host for each in specs}
            if self.setting.style == "source":  # Nobody knows of a server that is never listed.
                selected &= {*map(sinks.host_of, self.referee.found)} - self.rig.stopped
            marks = truth.stack_marks.union(*truth.marks.values(), *truth.key_marks.values())
            is_asked_for = marks & _ORDERS or truth.modes != {"manage"} or self.setting.requires
            self._ordered_at = self.time.now if is_asked_for else self._ordered_at
            # The horizon does not wait for members to join, or for held ones to leave.
            settled = self.referee.horizon - 240
            requests.sample(selected, settled, self._ordered_at > settled)
            self.referee.require(not requests.complaint, requests.complaint)
            self.time.sleep(STEP)

    def _begin(self):
        fleet, has_bystander = self.fleet, self.random.random() < 0.15
        if self.setting.adopted and self.setting.style != "discover":
            self.sink.register_by_others(*_STRANGER)
        for _ in range(self.random.choice([1, 2, 2, 3, 4, 4, 6])):
            fleet.running.add(name := self.incidents.new_name())
            fleet.add(name, Spec(fleet.new_host()))
        if has_bystander:
            updater = {"httpUpdater": {"url": "http://other.test/"}, "port": 80}
            fleet.bystanders = [
                checks("other", interval="1m"),
                workload("other-1", 248, app="other"),
                document("LoadBalancer", "other", workloads={"prefixes": ["other"]}, **updater),
            ]
        fleet.roll_out(deploy=True) if self.setting.style == "deploy" else self._first_deploy()
        for name in sorted(fleet.running):
            fleet.register(name)
        self.time.sleep(self.random.choice([5, 130, 190]))
        if has_bystander:  # Another application's item is damaged for the rest of the history.
            fleet.command("pin", "other-1", lasting="20d")
            parts = ["spec", "status", "roster", "selection", "sink", "override"]
            self._repair = self.incidents.damage(
                parts, lambda key: "other" in key and "near" not in key
            )
            fleet.bystanders = fleet.bystanders if self.setting.style == "deploy" else []

    def _first_deploy(self):
        """Only a deploy can declare a sink. The workloads are not the deploy's."""
        fleet = self.fleet
        specs, fleet.specs = fleet.specs, {}
        fleet.roll_out(deploy=True)
        fleet.specs = specs
        fleet.roll_out()

    def _let_things_happen(self):
        fitting = [name for name, fits in incidents.ALL if fits(self.setting)]
        fitting = [name for name in fitting if not self._only or name in self._only]
        # A few kinds for each history, so that rare combinations come up often.
        kinds = self.random.sample(fitting, min(len(fitting), self.random.randint(1, 4)))
        if self.setting.zones and not self._only and self.random.random() < 0.6:
            self.time.spawn("incident", self.incidents.a_zone_goes_bad)
        if self.sink.kind == "RecordSet" and not self._only and self.random.random() < 0.6:
            self.time.spawn("incident", self.incidents.a_second_writer_is_busy)
        if self.setting.style == "source" and not self._only:
            kinds += ["the_source_goes_wrong", "instances_are_not_listed"]
        if self.setting.requires and not self._only:
            kinds += ["the_roles_change", "a_failover"]
        threads = []
        for name in self.random.choices(kinds, k=self.random.randint(2, 5)) if kinds else ():
            self.referee.note(name.replace("_", " ").upper())
            threads.append(self.time.spawn("incident", getattr(self.incidents, name)))
            self.time.sleep(self.random.choice([0, 2, 15, 50]) * self.random.random() * 2)
        for thread in threads:
            self._await(thread, 3 * 3600, "a command never succeeds")

    def _end_well(self):
        fleet, referee, calm = self.fleet, self.referee, self.time.now
        while True:
            reaped = [key.rpartition("/")[2] for key in self.rig.table.parts.get("reaped", ())]
            for name in reaped:  # Only a person can bring back one that lives.
                if name in fleet.running or (
                    self.setting.style == "discover" and self._lives(name)
                ):
                    fleet.command("revive", name)
            self.time.sleep(20)
            living = {fleet.key(n) for n in fleet.running if fleet.specs[n].colour == fleet.colour}
            living -= {fleet.key(n) for n, s in fleet.specs.items() if s.host in self.rig.replicas}
            complaint = referee.complaint(living)
            if referee.horizon > calm and not complaint:
                return
            # Up to three rebuilds must end, and those of a large fleet are minutes apart.
            specs, large_above = len(self.rig.table.parts["spec"]), self.rig.large_above
            minutes = max(specs / large_above, 10) if large_above else 0
            if self.time.now > calm + _PATIENCE + 3 * 60 * minutes:
                referee.require(not complaint, f"in the end, {complaint}")
                referee.require(
                    not living, "in the end, a sweep, the rounds or the sync still fail"
                )
                return

    def _lives(self, name):
        host = self.sink.host_of(name) if self.sink.kind == "Service" else None
        return (host or sinks.host_of(name.removesuffix("-80"))) not in self.rig.down

    def _stay_quiet(self):
        # The last of the dead are reaped, and each zone has its turns at the slowest check.
        self.time.sleep((420 if self.setting.zones else 180) + 600 * bool(self.rig.large_above))
        before = len(self.sink.calls), self.referee.status_writes
        self.time.sleep(120)
        after = len(self.sink.calls), self.referee.status_writes
        self.referee.require(before == after, "a steady fleet caused writes")

    def _let_go(self):
        """It begins with fresh faults, which is when a missing record would show."""
        fleet, hosts = self.fleet, sorted({spec.host for spec in self.fleet.specs.values()})
        self.rig.fault_rate = 0.05 * self.setting.adopted
        self.rig.unreachable = set(self.random.sample(hosts, len(hosts) // 2))
        self.time.sleep(self.random.choice([45, 60, 75]))
        self.referee.note("the sink is deleted")
        self._repair()
        self.rig.fault_rate, fleet.mode, fleet.bystanders = 0, "gone", []
        self.referee.look()
        self.truth.modes.add("gone")
        self.referee.require(fleet.operator.deploy(), "the sink was not let go")
        self.time.sleep(25)
        if self.setting.adopted:
            self.referee.require(not (owed := self.referee.not_put_back()), owed)
