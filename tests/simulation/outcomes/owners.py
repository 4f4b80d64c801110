"""The people and the servers that talk to pulsemap. Each repeats a command until it succeeds."""

from tests.simulation.compute import task_of
from tests.simulation.fleet import checks, registration
from tests.simulation.outcomes.world import DAMPING, EXPIRY, NODES, REPEAT, TTL, Version
from tests.simulation.sinks import address_of, instance_of
from tests.support.documents import document

_SOURCES = {
    "ec2": {"ec2": {"tags": {"Role": "web"}}, "ports": {"http": 80}},
    "autoScaling": {"autoScaling": {"groupName": "web"}, "ports": {"http": 80}},
    "ecs": {"ecs": {"cluster": "shop", "service": "web"}},
    "dns": {"dns": {"name": "pool.test"}, "ports": {"http": 80}},
}
# CloudFormation replaces a sink of another kind if it is renamed, unless it is adopted.
OUTLIVE_THEIR_NAMES = ("RecordSet", "LoadBalancer")
_NAMES = {"ec2": instance_of, "autoScaling": instance_of, "ecs": task_of, "dns": address_of}


class Owners:
    def __init__(self, operator, world):
        self.operator, self.world, self.setting = operator, world, world.setting
        self.rig, self.time, self.random = world.rig, world.time, world.rig.random
        # The manifests, as they are in the owners' repository.
        self.names = dict.fromkeys(("sink", "checks", "source", "node"), "web")
        self.colour, self.url, self.typo_in = "blue", "/healthz", None
        self.declared = set()
        self.adopts = {
            e: e.kind not in OUTLIVE_THEIR_NAMES and self._coin() for e in self.rig.sinks
        }
        self._selects_by_owner = self.setting.is_listed and self._coin()
        self.holding = self.time.holding

    def _coin(self):
        return self.random.random() < 0.5

    def _insist(self, start, succeeded):
        while not ((result := self.time.join(start())) and succeeded(result)):
            self.time.sleep(self.random.choice([1, 5]))
        return result

    def command(self, *arguments, **options):
        """Any answer will do, a refusal too."""
        return self._insist(lambda: self.operator.start_command(*arguments, **options), bool)

    def request(self, *arguments):
        def start():
            return self.operator.start_request(*arguments)

        return self._insist(start, lambda code: code < 500 and code not in (409, 429))

    # Manifests

    def _rules(self):
        setting, names = self.setting, self.names
        ours = {"pulsemap/discovery": names["source"]} if self._selects_by_owner else {"app": "web"}
        thresholds = {
            "interval": setting.interval,
            "failuresBeforeCritical": setting.failures,
            "successBeforePassing": setting.successes,
        }
        damping = {"flapDamping": DAMPING} if setting.damps else {}
        selector = {"app": "wbe"} if self.typo_in == "checks" else ours
        web = checks(names["checks"], selector, self.url, **thresholds, **damping)
        own = web["spec"]["healthChecks"]
        own[:] = own * setting.dials + [{"name": "alive", "ttl": TTL}] * setting.pushes
        role = {"name": "primary", "http": {"url": "/primary"}, "advisory": True}
        own += [role | {"interval": setting.interval}] * setting.requires
        yield web
        if setting.nodes:
            ping = {"name": "ping", "http": {"url": "http://${address}:81/"}, **thresholds}
            yield document(
                "HealthChecks", "hosts", nodes={"prefixes": ["web"]}, healthChecks=[ping]
            )
            yield from (document("Node", self._node(e), address=address_of(e)) for e in NODES)
        if setting.is_listed:
            source = document("Discovery", names["source"], **_SOURCES[setting.style])
            source["spec"]["labels"] = {"app": "web", "colour": "blue"}
            yield source
        spec = {
            "mode": "manage",
            "guard": {"minHealthyPercent": setting.percent},
            "workloads": {
                "labels": ours | {"colour": "bleu" if self.typo_in == "sink" else self.colour}
            },
            **({"requires": ["primary"]} if setting.requires else {}),
        }
        yield from (e.manifest(self.adopts[e], names["sink"], **spec) for e in self.rig.sinks)

    def _node(self, host):
        return f"{self.names['node']}-node-{host}"

    def _registration(self, server):
        node = {"node": self._node(server.node)} if self.setting.nodes else {}
        return registration(server.host, app="web", colour=server.colour) | node

    def _workloads(self):
        servers = (self.world.servers[host] for host in sorted(self.declared))
        return [document("Workload", each.name, **self._registration(each)) for each in servers]

    def roll_out(self, deploy=False):
        """Brings the manifests into force. Hold "manifests" while editing them and here."""
        world = self.world
        hosts = frozenset(self.declared) if self.setting.style in ("apply", "deploy") else None
        world.versions.append(Version(self.colour, hosts))
        world.refresh()
        self._deliver(self._workloads(), deploy)
        del world.versions[:-1]
        world.refresh()

    def _deliver(self, workloads, deploy):
        style = self.setting.style
        if deploy or style == "deploy":
            self.deploy(*self._rules(), *workloads * (style == "deploy"))
        if style == "apply" or not (deploy or style == "deploy"):
            documents = [*self._rules(), *workloads]
            self._insist(lambda: self.operator.start_apply(*documents), lambda e: e.code == 0)

    def deploy(self, *documents):
        self._insist(lambda: self.operator.start_deploy(*documents), bool)

    # Servers

    def start(self, colour=None, *causes):
        """Starts a server. If the manifests are to have it, they must be rolled out."""
        world, style = self.world, self.setting.style
        server = world.add(_NAMES.get(style, "web-{}".format), colour or self.colour)
        server.causes.update(causes)
        world.may_be_present(server)
        if self.setting.is_listed:
            self.rig.compute.launched[server.host] = self.time.now
        elif style != "api":
            self.declared.add(server.host)
            server.flags.add("present")
        return server

    def announce(self, server):
        """What a server does itself, once it has started."""
        if self.setting.style == "api":
            self.register(server)
        if self.setting.repeats:
            self.time.spawn("server", lambda: self._repeat(server))

    def register(self, server):
        expiry = {"expiresAfter": EXPIRY} if self.setting.expires else {}
        self.request("PUT", server.name, self._registration(server) | expiry)
        self.world.is_present(server)

    def _repeat(self, server):
        while "ended" not in server.facts.now:
            with self.holding((server, "API")):
                if server.facts.now.isdisjoint({"silent", "ended", "ended?"}):
                    if self.setting.expires:
                        self.register(server)
                    if self.setting.pushes:
                        self.request("PUT", f"{server.name}/statuses/alive", {"status": "passing"})
            self.time.sleep(REPEAT)

    def stop(self, server, deregisters):
        """Ends a server. A deploy's manifests lose it at their next roll-out."""
        world, style = self.world, self.setting.style
        if deregisters and style in ("api", "apply"):
            with self.holding((server, "API"), *["manifests"] * (style == "apply")):
                world.begin("ended?", server)
                self.declared.discard(server.host)
                if style == "api":
                    self.request("DELETE", server.name)
                else:
                    self.command("delete", "workload", server.name)
                world.begin("ended", server)
        server.causes.update(["broken", "stopped"])
        if self.setting.is_listed:
            server.causes.update(["hidden" if style == "dns" else "ended"])
        world.refresh()
