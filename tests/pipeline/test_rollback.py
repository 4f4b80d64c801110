"""The first release's own code meets a table that has pages."""

import os
import subprocess
import sys

import pytest

from pulsemap import wiring
from pulsemap.model.kinds.registry import SINKS
from tests.support.releases import FIRST_RELEASE, unpack_release

FUNCTIONS = """
import json, sys, time, types
time.time = lambda: float(sys.argv[1])
from pulsemap.handlers import sweep, sync
call = types.SimpleNamespace(
    function_name="f", aws_request_id="1", get_remaining_time_in_millis=lambda: 60_000
)
event = {"Records": [{"messageId": e, "body": json.dumps({"sink": e})} for e in sys.argv[2:]]}
for function in (sync, sweep, sync):
    assert not function.handler(event, call).get("batchItemFailures")
"""


@pytest.fixture
def first_release(world, tmp_path):
    """Returns how to run Python with that release's code, against the embedded AWS."""
    unpack_release(FIRST_RELEASE, tmp_path, "functions")
    settings = {wiring.variable(k): v for k, v in vars(world.context.settings).items()}
    place = {"AWS_ENDPOINT_URL": world.local.endpoint, "PYTHONPATH": str(tmp_path / "functions")}

    def run(*arguments):
        command, environment = [sys.executable, *arguments], os.environ | settings | place
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


def stored(world):
    pages = world.aws.dynamodb.get_paginator("scan").paginate(TableName=world.table.name)
    return {(e["pk"]["S"], e["sk"]["S"]): e for page in pages for e in page["Items"]}


def open_with_one_out(world):
    world.open_shop(5)
    world.servers["web-5"].stop()
    world.run(12)
    assert world.serving() == ["web-1", "web-2", "web-3", "web-4"]


def test_it_rebuilds_an_index_of_pages_and_moves_no_traffic(world, first_release, monkeypatch):
    monkeypatch.setattr("pulsemap.store.layout.PAGE_SIZE", 2)
    open_with_one_out(world)
    before = world.view()
    assert "pages" in stored(world)["selection", "ELB/default/web"]
    sinks = [key for key in world.table.specs.list_keys() if key.partition("/")[0] in SINKS]
    ended = first_release("-c", FUNCTIONS, str(world.clock.now), *sinks)
    assert ended.returncode == 0, ended.stderr
    assert "pages" not in stored(world)["selection", "ELB/default/web"]
    assert (world.view(), len(world.table.statuses.values())) == (before, 5)

    world.servers["web-5"].start()  # This release takes over again.
    world.run(70)
    assert len(world.serving()) == 5


def test_its_commands_ask_for_an_upgrade_at_a_sink_of_format_2(world, first_release, monkeypatch):
    monkeypatch.setattr("pulsemap.store.layout.PAGE_SIZE", 2)
    monkeypatch.setattr("pulsemap.store.pages.has_room", lambda _: False)
    open_with_one_out(world)
    before = stored(world)
    for command in (["status"], ["why", "web-1"], ["maintenance", "web-1"]):
        ended = first_release("-m", "pulsemap", *command)
        assert ended.returncode == 1
        assert "Upgrade this one" in " ".join(ended.stderr.split())
    assert stored(world) == before
