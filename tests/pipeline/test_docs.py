"""The examples in docs/checks.md, against real servers."""

import json
import re
import shlex
import time
from pathlib import Path

import pytest
import trustme
import yaml

from pulsemap.cli.main import main
from tests.support.databases import PASSWORD, Postgres, Valkey
from tests.support.documents import document
from tests.support.servers import reply, server_context
from tests.support.ssm import RunCommand

PAGE = (Path(__file__).parents[2] / "docs/checks.md").read_text()
SPRING = json.dumps(
    {"status": "UP", "version": "2.1", "components": {"queue": {"details": {"depth": 3}}}}
)


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_every_example_passes(world, servers, dns, tmp_path, monkeypatch):
    world.clock.now = time.time()  # The command line stamps a push with the real time.
    authority = trustme.CA()
    identity = (
        authority.issue_cert("prober.example").private_key_and_cert_chain_pem.bytes().decode()
    )
    world.aws.secretsmanager.create_secret(Name="prod/prober-identity", SecretString=identity)
    world.aws.secretsmanager.create_secret(
        Name="prod/health", SecretString=json.dumps({"authorization": "Bearer t"})
    )
    login = json.dumps({"password": PASSWORD})
    world.aws.secretsmanager.create_secret(Name="prod/db-health", SecretString=login)
    RunCommand.serving(world, tmp_path)

    ports = {
        "http": servers.http(lambda r: reply(200, b"ready" if b"Bearer t" in r else b"")),
        "https": servers.http(
            reply(), tls=server_context(authority.issue_cert("a.example"), authority)
        ),
        "actuator": servers.http(reply(200, SPRING.encode(), "Content-Type: application/json")),
        "memcached": servers.tcp(
            lambda c: c.recv(99) == b"version\r\n" and c.sendall(b"VERSION 1")
        ),
        "redis": Valkey(servers).start().port,
        "postgres": Postgres(servers).start().port,
        "dns": dns.serve("db A 10.0.0.1").port,
        "game": servers.udp({b"\xff\x01": b"\xff\x02"}.get),
        "grpc": servers.grpc({"shop.Orders": "SERVING"}),
    }
    examples = [yaml.safe_load(block) for block in blocks("yaml")]
    entries = [entry for each in examples if isinstance(each, list) for entry in each]
    world.apply(
        document(
            "Workload",
            "web-1",
            {"app": "web"},
            address="127.0.0.1",
            ports=ports,
            instanceId="i-00000001",
        ),
        document("HealthChecks", "docs", workloads={"names": ["web-1"]}, healthChecks=entries),
        *(each for each in examples if isinstance(each, dict)),
    )
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", world.local.server.endpoint)
        for command in blocks("sh"):
            with pytest.raises(SystemExit, match="0"):
                main(shlex.split(command)[1:])

    found = world.status("Workload", "web-1")["checks"]
    assert len(found) == len(entries) + 2
    assert [each for each in found if each["status"] != "HEALTH_PASSING"] == []
