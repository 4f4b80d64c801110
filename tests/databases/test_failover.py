"""The example of a primary and its readers, on `dev`, with real servers that fail over."""

import json
import re

import pytest
import yaml

from tests.support.cloud import ZONE, Cloud
from tests.support.databases import PASSWORD, Postgres, Valkey
from tests.support.dev import running_dev
from tests.support.documents import document
from tests.support.files import ROOT
from tests.support.ports import free_port
from tests.support.waiting import eventually

EXAMPLE = (ROOT / "examples/primary-and-readers.yaml").read_text()


def test_the_page_shows_the_example_that_is_tested():
    page = (ROOT / "docs/databases.md").read_text()
    assert re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1] == EXAMPLE


def set_up(kind, client, undo, interval):
    """Returns the account, a primary, its replica, and the example's manifests for them."""
    cloud, port = Cloud(client, undo), free_port()
    secret = json.dumps({"password": PASSWORD})
    client("secretsmanager").create_secret(Name="prod/db-health", SecretString=secret)
    first, second = (cloud.addresses[each] for each in cloud.launch(2, {"Role": "db"}))
    primary = kind(undo, first, port).start()
    replica = kind(undo, second, port).replicate(primary)
    text = EXAMPLE.replace(ZONE, cloud.zone).replace("5432", str(port)).replace("5s", interval)
    if kind is Valkey:
        text = text.replace("postgres", "redis").replace("user:", "username:")
    return cloud, primary, replica, [*yaml.safe_load_all(text)]


@pytest.mark.e2e
@pytest.mark.parametrize("kind", [Valkey, Postgres])
def test_on_dev_the_name_follows_a_promotion_and_never_returns_to_a_stale_primary(
    tmp_path, servers, kind
):
    with running_dev(tmp_path, [document("Node", "unused", address="127.0.0.1")]) as dev:
        cloud, primary, replica, manifests = set_up(kind, dev.aws.client, servers, "2s")
        dev.apply(*manifests)
        both = sorted([primary.address, replica.address])
        eventually(lambda: cloud.values("db-read.corp.internal"), both, 90)
        names = []

        def name():
            names.append(cloud.values("db.corp.internal"))
            return names[-1]

        def status_says(words):
            return name() and words in " ".join(dev.run("status").stdout.split())

        eventually(name, [primary.address], 90)
        assert dev.run("status").returncode == 0

        primary.kill()
        eventually(lambda: status_says("held"), True, 90)
        assert name() == [primary.address]
        replica.promote()
        eventually(name, [replica.address], 90)
        eventually(lambda: cloud.values("db-read.corp.internal"), [replica.address], 90)

        since_promotion = len(names)
        primary.restart()
        eventually(lambda: status_says("TwoPrimaries"), True, 90)
        replica.kill()
        eventually(lambda: cloud.values("db-read.corp.internal"), [primary.address], 90)
        eventually(lambda: status_says("1 held"), True, 90)
        assert all(each == [replica.address] for each in names[since_promotion:])

        (stale,) = (key for key, address in cloud.addresses.items() if address == primary.address)
        assert dev.run("pin", stale).returncode == 0
        eventually(name, [primary.address], 90)
    assert all(len(each) <= 1 for each in names)
    # The log has every change, even one between two looks.
    moves = re.findall(r"RecordSet db: (register|put back|deregister|take out)", dev.out)
    assert moves == ["register", *["deregister", "register"] * 2]


@pytest.mark.parametrize("stack", [{}, {"zones": ("a", "b", "c")}], ids=["one", "three zones"])
@pytest.mark.parametrize("kind", [Valkey, Postgres])
def test_the_promoted_replica_is_the_only_member_within_three_intervals(world, kind):
    cloud, primary, replica, manifests = set_up(kind, world.aws.client, world.undo, "5s")
    world.apply(*manifests)
    primary.kill()
    for _ in range(8):
        world.run(5)
        assert cloud.values("db.corp.internal") == [primary.address]
    replica.promote()
    world.run(15)
    assert cloud.values("db.corp.internal") == [replica.address]
    assert not any(PASSWORD in str(each.params) for each in world.calls if each.writes)
    assert not any(PASSWORD in str(vars(each)) for each in world.log.records)
