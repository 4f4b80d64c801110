"""The recipes of docs/databases.md, with a real Patroni and Sentinel. Run by `make peers`."""

import json
import os
import signal
import urllib.request
from contextlib import suppress
from pathlib import Path

import yaml

from tests.databases.test_failover import EXAMPLE
from tests.support.cloud import ZONE
from tests.support.databases import PASSWORD, Valkey
from tests.support.documents import recipe
from tests.support.ports import free_port
from tests.support.programs import Program
from tests.support.waiting import eventually


class Name:
    """The primary's name, with every value that it has been seen to have."""

    def __init__(self, world, cloud, title, port, **sink):
        self._world, self._cloud, self.seen = world, cloud, []
        found = [*yaml.safe_load_all(EXAMPLE.replace(ZONE, cloud.zone).replace("5432", str(port)))]
        found[1]["spec"]["healthChecks"] = yaml.safe_load(recipe(title).replace("8008", str(port)))
        found[2]["spec"] |= sink
        world.apply(*found)

    def becomes(self, address):
        def look():
            self._world.run(5)
            if (values := self._cloud.values("db.corp.internal")) and values not in self.seen[-1:]:
                self.seen.append(values)
            return values

        eventually(look, [address], 120)


def two_addresses(cloud):
    return [cloud.addresses[each] for each in cloud.launch(2, {"Role": "db"})]


def test_the_name_follows_a_sentinel(world, cloud, servers):
    secret = json.dumps({"password": PASSWORD})
    world.aws.secretsmanager.create_secret(Name="prod/db-health", SecretString=secret)
    port, (first, second) = free_port(), two_addresses(cloud)
    primary = Valkey(servers, first, port).start()
    replica = Valkey(servers, second, port)
    replica.start("--replicaof", first, port, "--replica-announce-ip", second)
    replica.wait_until(lambda: "master_link_status:up" in replica.ask("INFO replication"))
    sentinel = Valkey(servers)
    settings = f"sentinel monitor db {first} {port} 1\nsentinel down-after-milliseconds db 1000\n"
    (sentinel.folder / "sentinel.conf").write_text(settings)
    sentinel.start(first=("sentinel.conf", "--sentinel"))
    sentinel.wait_until(
        lambda: "master-link-status\r\n$2\r\nok" in sentinel.ask("SENTINEL REPLICAS db")
    )

    name = Name(world, cloud, "Sentinel", port)
    name.becomes(first)
    primary.kill()
    name.becomes(second)
    primary.start("--replica-announce-ip", first)  # As a primary, until the Sentinel demotes it.
    name.becomes(second)
    primary.wait_until(lambda: "master_link_status:up" in primary.ask("INFO replication"))
    name.becomes(second)
    sentinel.wait_until(lambda: "+OK" in sentinel.ask("SENTINEL FAILOVER db")[:5])
    name.becomes(first)
    assert name.seen == [[first], [second], [first]]


class Peer(Program):
    def find(self, name):
        return Path(os.environ["PEERS"], "bin", name)


class Patroni(Peer):
    def start(self, etcd, database_port):
        api, database = f"{self.address}:{self.port}", f"{self.address}:{database_port}"
        accounts = {"superuser": {"username": "postgres"}, "replication": {"username": "copier"}}
        settings = {
            "scope": "db",
            "name": self.address,
            "restapi": {"listen": api, "connect_address": api},
            "etcd3": {"host": f"{etcd.address}:{etcd.port}"},
            "bootstrap": {"dcs": {"ttl": 20, "loop_wait": 1, "retry_timeout": 3}},
            "watchdog": {"mode": "off"},
            "postgresql": {
                "listen": database,
                "connect_address": database,
                "data_dir": str(self.folder / "data"),
                "bin_dir": str(Program.find(self, "")),
                "pgpass": str(self.folder / "pgpass"),
                "authentication": accounts,
                "pg_hba": ["host all,replication all 127.0.0.0/8 trust"],
                "parameters": {"unix_socket_directories": "", "fsync": "off"},
                "basebackup": {"checkpoint": "fast"},
            },
        }
        (self.folder / "patroni.yaml").write_text(json.dumps(settings))
        self.run("patroni", "patroni.yaml")
        return self

    def asks(self, path, body=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), opener.open(f"http://{self.address}:{self.port}{path}", body):
            return True
        return False

    def kill(self):
        """Postgres would outlive it."""
        super().kill()
        with suppress(OSError):
            os.kill(
                int((self.folder / "data/postmaster.pid").read_text().split()[0]), signal.SIGQUIT
            )
            self._await_postgres()

    def _await_postgres(self):
        eventually((self.folder / "data/postmaster.pid").exists, False, 20)


def test_the_name_follows_patroni(world, cloud, servers):
    etcd, peers = Peer(servers), f"http://127.0.0.1:{free_port()}"
    url = f"http://127.0.0.1:{etcd.port}"
    etcd.run(
        "etcd",
        "--listen-client-urls",
        url,
        "--advertise-client-urls",
        url,
        "--listen-peer-urls",
        peers,
    )
    port, database_port, (first, second) = free_port(), free_port(), two_addresses(cloud)
    old = Patroni(servers, first, port).start(etcd, database_port)
    old.wait_until(lambda: old.asks("/primary"))
    new = Patroni(servers, second, port).start(etcd, database_port)
    new.wait_until(lambda: new.asks("/replica"))

    name = Name(world, cloud, "Patroni", port, exclusive=True)
    name.becomes(first)
    order = json.dumps({"leader": first, "candidate": second}).encode()
    old.wait_until(lambda: old.asks("/switchover", order))
    name.becomes(second)
    old.wait_until(lambda: old.asks("/replica"))
    name.becomes(second)
    new.kill()
    name.becomes(first)
    assert name.seen == [[first], [second], [first]]
