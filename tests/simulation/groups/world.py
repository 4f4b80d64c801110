"""A group behind a sink: what is true of its servers, and its manifests."""

from dataclasses import dataclass

from tests.simulation.cast import Cast
from tests.simulation.fleet import checks
from tests.support.documents import document

_FAILING = {"booting", "broken", "dead", "ailing", "stopped"}


@dataclass(frozen=True)
class Setting:
    size: int
    await_healthy: int | None
    drain: int | None
    replace_after: int | None
    mode: str  # Of the sink, or "none" if there is no sink.
    interval: int
    zones: tuple[str, ...]

    @property
    def steers(self):
        return self.mode in ("manage", "gate")


class World(Cast):
    """Each server's timeline has the state that the group gives it, and these words.

    | booting, broken, dead, ailing, stopped | Why it fails: for now, from its image, or for good |
    | down | Any of those |
    | unprobed | The prober cannot run its check |
    | warned | pulsemap was sent a Spot warning about it |
    | protected, pinned, maintenance | With `!`, it certainly is. Without, it may be |

    The stack's has `faults`, `halted`, `blind`, `unprobed`, `frozen`, `frozen!` and `unhooked`.
    """

    def __init__(self, operator, setting, note):
        super().__init__(operator, setting, note)
        self.group, self.discovery, self.has_bad_image = self.rig.compute, "web", False
        self.group.on_start, self.group.on_stop = self._boot, self._stop

    def set(self, host, word, holds=True):
        super().set(host, word, holds)
        if host:
            facts = self.servers[host]
            is_down = not facts.now.isdisjoint(_FAILING)
            facts.set(facts.now | {"down"} if is_down else facts.now - {"down"})
            (self.rig.down.add if is_down else self.rig.down.discard)(host)
            self.sink.reconsider(host)

    def _boot(self, host):
        self.set(host, "booting")
        self.set(host, "stopped", False)
        self.set(host, "broken", self.has_bad_image)
        seconds = self.rig.random.choice([5, 40, 100])
        self.time.after(seconds, lambda: self.set(host, "booting", False))

    def _stop(self, host):
        self.set(host, "stopped")

    def deploy(self, has_settings=True, has_discovery=True):
        setting, source = self.setting, {"groupName": "web"}
        if has_settings:
            source |= {"awaitHealthy": setting.await_healthy, "drain": setting.drain}
            source |= {"replaceAfter": setting.replace_after}
        found = document("Discovery", self.discovery, autoScaling=source, ports={"http": 80})
        found["spec"]["labels"] = {"app": "web"}
        adopted = setting.mode != "manage" or self.sink.kind not in ("RecordSet", "LoadBalancer")
        sink = self.sink.manifest(adopted, mode=setting.mode, workloads={"labels": {"app": "web"}})
        documents = [checks(interval=setting.interval), *[found] * has_discovery]
        documents += [sink] * (setting.mode != "none")
        self.insist(lambda: self.operator.start_deploy(*documents))
