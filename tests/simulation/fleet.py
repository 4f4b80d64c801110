"""One application's servers and manifests, and the commands by which its owners change them."""

from contextlib import contextmanager
from dataclasses import dataclass

from tests.simulation.sinks import address_of, instance_of
from tests.simulation.truth import Spec
from tests.support.documents import document

DAMPED_FOR = 90  # Seconds, at most.


@dataclass(frozen=True)
class Setting:
    # Who declares the workloads: "apply", "deploy", "api", a sink that does "discover", or a
    # Discovery's "source".
    style: str
    adopted: bool
    mode: str
    percent: int
    interval: int
    reap_after: int | None
    zones: tuple[str, ...]
    failures: int  # Before a workload is critical.
    shares: bool  # Whether another check has the same interval, so that they share their rounds.
    damps: bool
    requires: bool  # Whether the sink takes only those that answer as a primary.


def registration(host, **labels):
    place = {"address": address_of(host), "instanceId": instance_of(host), "ports": {"http": 80}}
    return place | {"labels": labels}


def workload(name, host, **labels):
    return document("Workload", name, **registration(host, **labels))


def checks(name="web", select=None, url="/healthz", **check):
    check = {"name": "ready", "http": {"url": url}, "interval": "10s", **check}
    selector = {"labels": select or {"app": name}}
    return document("HealthChecks", name, workloads=selector, healthChecks=[check])


class Fleet:
    """Each method runs in one of the story's threads, and repeats a command until it succeeds."""

    def __init__(self, operator, truth, referee, setting):
        self.operator, self.truth, self.referee, self.setting = operator, truth, referee, setting
        self.rig, self.time, self.sink = operator.rig, operator.rig.time, operator.rig.sink
        # The manifests, as they are in the owners' repository.
        self.specs, self.colour, self.mode = {}, "blue", setting.mode
        self.app, self.checks_name, self.url = "web", "web", "/healthz"
        self.bystanders = []
        self.running = set()  # The names whose process has not been replaced.
        self._hosts, self.holding = 0, self.time.holding

    def key(self, name):
        return self.sink.key_of(name, self.specs[name].host)

    def new_host(self):
        self._hosts += 1
        if self.setting.requires and self._hosts > 1 and self.rig.random.random() < 0.4:
            self.rig.replicas.add(self._hosts)
        return self._hosts

    @contextmanager
    def marking(self, marks, mark):
        self.referee.look()
        marks.add(mark)
        yield
        self.referee.look()
        marks.discard(mark)

    def insist(self, start, succeeded=lambda result: result.code == 0):
        while not ((result := self.time.join(start())) and succeeded(result)):
            self.time.sleep(self.rig.random.choice([1, 5, 20]))
        return result

    def command(self, *arguments, **options):
        """Any answer will do, a refusal too."""
        return self.insist(lambda: self.operator.start_command(*arguments, **options), bool)

    def request(self, *arguments):
        return self.insist(lambda: self.operator.start_request(*arguments), lambda c: c != 409)

    # Manifests

    def _documents(self):
        setting, labels = self.setting, {"app": self.app}
        spec = {"mode": self.mode, "guard": {"minHealthyPercent": setting.percent}}
        if setting.style == "discover":
            spec["discover"], labels = True, {"pulsemap/sink": "web"}
        else:
            spec["workloads"] = {"labels": {**labels, "colour": self.colour}}
        check = {"interval": setting.interval, "failuresBeforeCritical": setting.failures}
        check |= {"deregisterCriticalAfter": setting.reap_after} if setting.reap_after else {}
        check |= {"flapDamping": {"max": f"{DAMPED_FOR}s"}} if setting.damps else {}
        web = checks(self.checks_name, labels, "http://${address}:80" + self.url, **check)
        if setting.requires:
            role = {"name": "primary", "http": {"url": "http://${address}:80/primary"}}
            web["spec"]["healthChecks"] += [role | {"interval": setting.interval, "advisory": True}]
            spec |= {"requires": ["primary"], "exclusive": False}
        near = [
            checks("other-near", interval=setting.interval),
            workload("other-near-2", 247, app="other-near"),
        ]
        source = document("Discovery", "web", ec2={"tags": {"Role": "web"}}, ports={"http": 80})
        source["spec"]["labels"] = {"app": self.app, "colour": self.colour}
        return [
            *([source] if setting.style == "source" else []),
            *(near if setting.shares else []),
            web,
            *(workload(n, s.host, app=self.app, colour=s.colour) for n, s in self._listed.items()),
            *([self.sink.manifest(setting.adopted, **spec)] if self.mode != "gone" else []),
            *self.bystanders,
        ]

    @property
    def _listed(self):
        return self.specs if self.setting.style in ("apply", "deploy") else {}

    def roll_out(self, deploy=False, cut_off=False):
        """Applies or deploys all the manifests. Hold "manifests" while editing them and here."""
        truth, deploy = self.truth, deploy or self.setting.style == "deploy"
        documents, listed = self._documents(), dict(self._listed)
        if self.setting.style == "deploy":
            listed = dict.fromkeys(truth.workloads) | listed
        self.referee.look()
        for name, spec in listed.items():
            truth.may_become(name, spec)
        truth.selectors.add(self.colour)
        truth.modes.add(self.mode)

        def start():
            return (self.operator.start_deploy if deploy else self.operator.start_apply)(*documents)

        if cut_off:
            process = start()
            process.calls_to_live = self.rig.random.randint(12, 16 + len(documents))
            self.time.join(process)
            self.referee.note("it is cut off" if process.result is None else "it ends")
            self.time.sleep(self.rig.random.choice([5, 70, 150]))
        self.insist(start, lambda result: result is True or result.code == 0)
        self.referee.look()
        self.referee.note("the manifests are in force")
        truth.selectors, truth.modes = {self.colour}, {self.mode}
        for name, spec in listed.items():
            truth.becomes(name, spec)

    # Workloads

    def launch(self, name, host, colour=None):
        self.referee.note(f"{name} starts on host {host}")
        self.running.add(name)
        self.set_down(host, False)
        spec = Spec(host, colour or self.colour)
        if self.setting.style in ("apply", "deploy"):
            with self.holding("manifests"):
                self.add(name, spec)
                self.roll_out()
        else:
            self.add(name, spec)
            self.register(name)

    def add(self, name, spec):
        self.referee.look()
        self.specs[name] = spec
        self.truth.may_become(name, spec)
        key = self.key(name)
        if self.setting.mode != "manage" or self.setting.style == "discover":
            self.sink.register_by_others(name, spec.host)
            self.referee.taken_out.discard(key)
            self.truth.key_marks[key].discard("removed by others")
        if self.setting.style == "discover":
            self.truth.becomes(name, spec)
        if self.setting.style == "source":  # It has no workload until a listing finds it.
            self.truth.becomes(name, None)
            self.rig.compute.launched[spec.host] = self.time.now

    def rename(self, old, new):
        """In the manifests. The member stays selected, by one name or the other."""
        self.specs[new] = self.specs.pop(old)
        self.running ^= {old, new}
        self.truth.renamed[old] = new

    def register(self, name, expires=None):
        """As a server does each time that it starts."""
        if self.setting.style == "api":
            spec, began = self.specs[name], self.time.now
            body = registration(spec.host, app=self.app, colour=spec.colour)
            self.request("PUT", name, body | ({"expiresAfter": expires} if expires else {}))
            self.referee.look()
            self.truth.becomes(name, spec)
            if self.time.now - began < 3:
                self.referee.registered_at[name] = self.time.now

    def deregister(self, name):
        self.referee.note(f"{name} deregisters")
        self.running.discard(name)
        if self.setting.style == "source":  # The referee sees when its workload goes.
            self.rig.stopped.add(self.specs.pop(name).host)
            return
        if self.setting.style == "discover":
            self.remove_by_others(self.key(name))
            self.truth.may_become(name, None)
        elif self.setting.style == "api":
            self.referee.look()
            self.truth.may_become(name, None)
            self.request("DELETE", name)
        else:
            with self.holding("manifests"):
                self.referee.look()
                self.truth.may_become(name, None)
                del self.specs[name]
                if self.setting.style == "deploy":
                    self.roll_out()
                else:
                    self.command("delete", "workload", name)
        self.referee.look()
        self.specs.pop(name, None)
        self.truth.becomes(name, None)

    def set_down(self, host, down):
        (self.rig.down.add if down else self.rig.down.discard)(host)
        self.time.after(self.rig.random.uniform(5, 40), lambda: self.sink.reconsider(host))

    def remove_by_others(self, key):
        self.referee.look()
        self.truth.key_marks[key].add("removed by others")
        self.referee.taken_out.discard(key)
        self.sink.remove_by_others(key)
