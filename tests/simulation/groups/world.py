"""A group behind a sink: what is true of its servers, and its manifests."""

from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass

from tests.simulation.fleet import checks
from tests.simulation.outcomes.timeline import Timeline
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


class World:
    """Each server's timeline has the state that the group gives it, and these words.

    | booting, broken, dead, ailing, stopped | Why it fails: for now, from its image, or for good |
    | down | Any of those |
    | unprobed | The prober cannot run its check |
    | warned | pulsemap was sent a Spot warning about it |
    | protected, pinned, maintenance | With `!`, it certainly is. Without, it may be |

    The stack's has `faults`, `halted`, `blind`, `unprobed`, `frozen`, `frozen!` and `unhooked`.
    """

    def __init__(self, operator, setting, note):
        self.operator, self.rig, self.setting, self.note = operator, operator.rig, setting, note
        self.time, self.sink, self.group = self.rig.time, self.rig.sink, self.rig.compute
        self.servers, self.stack = defaultdict(lambda: Timeline(self.time)), Timeline(self.time)
        self.discovery, self.has_bad_image, self._causes = "web", False, Counter()
        self.group.on_start, self.group.on_stop = self._boot, self._stop

    def set(self, host, word, holds=True):
        """`host` is None for the stack."""
        timeline = self.servers[host] if host else self.stack
        if holds != (word in timeline.now):
            self.note(f"{f'host {host}' if host else 'the stack'}: {'' if holds else 'not '}{word}")
        words = (timeline.now | {word} if holds else timeline.now - {word}) - {"down"}
        timeline.set(words | {"down"} if words & _FAILING else words)
        if host:
            (self.rig.down.add if words & _FAILING else self.rig.down.discard)(host)
            self.sink.reconsider(host)

    @contextmanager
    def being(self, host, word):
        self._causes[host, word] += 1
        self.set(host, word)
        yield
        self._causes[host, word] -= 1
        self.set(host, word, bool(self._causes[host, word]))

    def _boot(self, host):
        self.set(host, "booting")
        self.set(host, "stopped", False)
        self.set(host, "broken", self.has_bad_image)
        seconds = self.rig.random.choice([5, 40, 100])
        self.time.after(seconds, lambda: self.set(host, "booting", False))

    def _stop(self, host):
        self.set(host, "stopped")

    def insist(self, start):
        while not (result := self.time.join(start())):
            self.time.sleep(5)
        return result

    def command(self, *arguments, **options):
        return self.insist(lambda: self.operator.start_command(*arguments, **options))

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
