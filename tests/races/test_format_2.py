"""This release takes over from commit b6d4806, and that release can still read what it stores.

format-2.json is that release's table and target group, recorded on the simulation's AWS. The hosts
1 to 8 are the dead of two rollouts, which are still declared. Of 9 to 12, the last is down and out.
Never edit the file: add another.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.fleet import workload
from tests.support.releases import SECOND_RELEASE, unpack_release

OPEN_WITH_THE_SECOND_RELEASE = """
import json, sys
sys.path.insert(0, "functions")
from pulsemap.store import items, table
assert items.__file__.startswith(sys.argv[1])
opened = table.Table(None, "")
parts = (getattr(opened, name) for name in ("specs", "sinks", "memberships", "shards", "rechecks"))
kinds = {str(each._part): each._kind for each in parts}
known = (item for item in json.load(sys.stdin) if item["pk"]["S"] in kinds)
print(len([items.decode(kinds[item["pk"]["S"]], item) for item in known]))
"""


@pytest.fixture
def shop(shop, monkeypatch):
    monkeypatch.setattr("pulsemap.store.items._COMPRESS_ABOVE", 10**6)
    rig, left = shop.rig, json.loads(Path(__file__).with_name("format-2.json").read_text())
    rig.clock_error = left["now"] - rig.time.now
    for item in left["items"]:
        rig.table.parts.setdefault(item["pk"]["S"], {})[item["sk"]["S"]] = item
    rig.schedules.inputs |= left["schedules"]
    for host in (9, 10, 11):
        shop.sink.register_by_others("", host)
    rig.down = {*range(1, 9), 12}
    return shop


def test_an_upgrade_moves_no_traffic_and_keeps_the_floor(shop):
    shop.run(300)
    assert (shop.sink.calls, shop.rig.errors) == ([], [])
    (sink,) = json.loads(shop.command("status", json=True).lines[0])["sinks"]
    assert (sink["status"]["size"], sink["status"]["floor"]) == (5, 2)  # Five have served at once.
    shop.rig.down.remove(12)
    shop.run(70)
    assert shop.serving() == {9, 10, 11, 12}


@pytest.mark.integration
def test_a_rollback_can_read_the_table(shop, tmp_path):
    shop.deploy(*shop.rules(), workload("web-13", 13, app="web"))
    shop.run(200)
    shop.rig.unreachable = {9, 10, 11}
    shop.deploy(*shop.rules())
    shop.run(70)
    items = json.dumps([item for part in shop.rig.table.parts.values() for item in part.values()])
    assert [word for word in ("withdrawn", "capacity", "held") if word not in items] == []
    unpack_release(SECOND_RELEASE, tmp_path, "functions")
    command = [sys.executable, "-c", OPEN_WITH_THE_SECOND_RELEASE, str(tmp_path)]
    assert int(subprocess.check_output(command, input=items.encode(), cwd=tmp_path)) > 15
