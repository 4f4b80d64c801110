"""A database cluster behind an exclusive sink: what is true of its servers, and its manifests."""

from dataclasses import dataclass

from tests.simulation.cast import Cast
from tests.simulation.fleet import checks, registration
from tests.simulation.outcomes.timeline import Timeline


@dataclass(frozen=True)
class Setting:
    # How the role is asked for: by an "advisory" or a "plain" database check, or over "http".
    # With "undeclared" it is over HTTP too, and the sink does not say that it is exclusive.
    check: str
    size: int
    mode: str
    interval: int
    zones: tuple[str, ...]


class Cluster(Cast):
    """Each server's timeline has these words.

    | primary | It takes writes, or would if it ran |
    | down, starting, mute, sick | It is off, refuses work, hides its role, or fails `ready` |
    | locked | It refuses the prober's login |
    | blip | It hides its role from one probe, which must not cost it the sink |
    | pinned, maintenance, deleted | An operator or its owner may have asked for that |
    | pinned! | It is certainly pinned |

    The stack's has `faults`, `blind`, `frozen`, `frozen!` and `shared`, for `exclusive: false`.
    """

    def __init__(self, operator, setting, note):
        super().__init__(operator, setting, note)
        self.hosts = range(1, setting.size + 1)
        self.servers = {host: Timeline(self.time) for host in self.hosts}
        self.names = {host: f"db-{host}" for host in self.hosts}
        self.sink_name, self.registered_by_others = "web", {}
        self.holding = self.time.holding

    def having(self, *words):
        return [host for host, each in self.servers.items() if each.now >= {*words}]

    def set(self, host, word, holds=True):
        super().set(host, word, holds)
        rig = self.rig
        rig.replicas = {*self.hosts} - {*self.having("primary")}
        rig.down, rig.mute = {*self.having("down")}, {*self.having("mute"), *self.having("blip")}
        rig.locked = {*self.having("locked")}
        rig.starting, rig.sick = {*self.having("starting")}, {*self.having("sick")}

    def deploy(self, **spec):
        setting = self.setting
        role = {"name": "primary", "interval": setting.interval}
        role["advisory"] = setting.check != "plain"
        if setting.check in ("http", "undeclared"):
            role["http"] = {"url": "/primary"}
            spec = {"exclusive": True, **spec} if setting.check == "http" else spec
        else:
            role["redis"] = {"role": "primary"}
        own = checks(interval=setting.interval)
        own["spec"]["healthChecks"].append(role)
        spec |= {"workloads": {"labels": {"app": "web"}}, "requires": ["primary"]}
        adopted = setting.mode == "gate" or self.sink.kind not in ("RecordSet", "LoadBalancer")
        sink = self.sink.manifest(adopted, self.sink_name, mode=setting.mode, **spec)
        self.insist(lambda: self.operator.start_deploy(own, sink))

    def register(self, host):
        body = registration(host, app="web")
        self.insist(lambda: self.operator.start_request("PUT", self.names[host], body))

    def register_by_others(self, host):
        self.note(f"someone else puts host {host} into the sink")
        self.registered_by_others[host] = self.time.now
        self.sink.register_by_others(self.names[host], host)
