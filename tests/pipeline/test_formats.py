"""What was stored in each format opens whole. Never edit a format-N file: add another."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import pytest

from pulsemap.index.build import index_of
from pulsemap.messaging.queues import SyncRequest
from pulsemap.model.base import Model, Record
from pulsemap.model.formats import added, needs_format
from pulsemap.model.records.rounds import Round, Tick
from pulsemap.reports.overview import Overview
from pulsemap.store.items import Unreadable, decode, encode
from pulsemap.store.partition import Partition
from tests.simulation.history import History
from tests.support.documents import NEEDY, checks, document, edge, parsed, sinks, workload
from tests.support.releases import FIRST_RELEASE, unpack_release

OPEN_WITH_THE_FIRST_RELEASE = """
import json, sys
sys.path.insert(0, "functions")
from pulsemap.store import items, table
assert items.__file__.startswith(sys.argv[1])
kinds = {str(p._part): p._kind for p in vars(table.Table(None, "")).values() if hasattr(p, "_part")}
known = (item for item in json.load(sys.stdin) if item["pk"]["S"] in kinds)
print(len([items.decode(kinds[item["pk"]["S"]], item) for item in known]))
"""


def holds_all_of(opened, stored):
    if isinstance(stored, dict):
        return all(
            key in opened and holds_all_of(opened[key], each) for key, each in stored.items()
        )
    if isinstance(stored, list):
        return len(opened) == len(stored) and all(map(holds_all_of, opened, stored))
    return opened == stored


def test_format_1(world):
    items = [
        json.loads(line)
        for line in Path(__file__).with_name("format-1.jsonl").read_text().splitlines()
    ]
    for item in items:
        world.aws.dynamodb.put_item(TableName="pulsemap", Item=item)
    partitions = [
        p for n in dir(world.table) if isinstance(p := getattr(world.table, n), Partition)
    ]
    opened = {row.revision: row.value for each in partitions for row in each.rows().values()}
    for item in (item for item in items if "body" in item):
        assert holds_all_of(
            opened[item["rev"]["S"]].model_dump(mode="json"), json.loads(item["body"]["S"])
        )

    # The fingerprints still match: an upgrade turns no verdict into pending.
    assert {ref.name: each.health.word for ref, each in Overview(world.context).health.items()} == {
        "web-1": "critical",
        "web-2": "passing",
        "web-3": "maintenance",
        "web-4": "warning",
        "host-a": "warning",
    }


def test_overrides_and_history_of_format_1(world):
    lines = Path(__file__).with_name("format-1-operations.jsonl").read_text().splitlines()
    items = [json.loads(line) for line in lines]
    for item in items:
        world.aws.dynamodb.put_item(TableName="pulsemap", Item=item)
    records = {
        "override": world.table.overrides.values(),
        "history": world.history("web-1"),
        "timeline": world.history(),
    }
    assert sum(map(len, records.values())) == len(items)
    for item in items:
        opened = (each.model_dump(mode="json") for each in records[item["pk"]["S"]])
        assert any(holds_all_of(each, json.loads(item["body"]["S"])) for each in opened)


def test_messages_of_format_1():
    assert Tick.model_validate_json('{"check":"a/b/c"}').check == "a/b/c"
    assert SyncRequest.model_validate_json('{"sink":"ELB/a/b"}').sink == "ELB/a/b"
    assert (
        Round.model_validate_json('{"check":"a/b/c","shard":0,"slot":5.5,"period":null}').slot
        == 5.5
    )


def written_by_this_release():
    """Every version of every item in some histories, and a manifest of each kind."""
    items = []
    for seed in range(45):
        history = History(seed, only=["blue_turns_green", "a_rollout", "maintenance"])
        setting = history.setting
        is_new = setting.style == "source" or history.sink.kind == "RecordSet" or setting.requires
        if is_new or setting.damps or history.rig.page_size:
            continue  # These are new settings, and a sink that format 1 had no room for.
        judge = history.referee.on_item
        history.referee.on_item = lambda *item, judge=judge: (items.append(item[2]), judge(*item))
        history.play()
    others = [checks(f"by-{each}", **{each: {}}) for each in ("tcp", "grpc")]
    others += [
        checks("by-udp", udp={"send": "a"}),
        document("Node", "host", address="127.0.0.1"),
        document("HealthStatus", "s", owner="web-3", type="ops", status="warning"),
    ]
    index = index_of(parsed(*NEEDY, *others, workload("web-3", 80), *sinks(), edge("http://a/")))
    items += (encode("spec", key, each) for key, each in index.declared.items())
    items += (encode("roster", each.key, each) for each in index.shards)
    # One history's bystander is damaged on purpose.
    return [each for each in items if each and "other" not in each["sk"]["S"]]


def test_the_first_release_opens_all_that_is_stored_without_a_new_setting(tmp_path, monkeypatch):
    monkeypatch.setattr("pulsemap.store.items._COMPRESS_ABOVE", 10**6)
    unpack_release(FIRST_RELEASE, tmp_path, "functions")
    items = json.dumps(written_by_this_release())
    assert [w for w in ("joiningSince", "held", "before", "passedRechecks") if w not in items] == []
    command = [sys.executable, "-c", OPEN_WITH_THE_FIRST_RELEASE, str(tmp_path)]
    assert int(subprocess.check_output(command, input=items.encode(), cwd=tmp_path)) > 500


class Setting(Model):
    quorum: Annotated[int, needs_format(2)] = added(1)


class Stored(Record):
    settings: tuple[Setting, ...]


def test_a_new_setting_is_stored_only_when_it_is_set_and_then_asks_for_an_upgrade(monkeypatch):
    unused = encode("spec", "key", Stored(settings=[Setting(quorum=1)]))
    assert (unused["v"], unused["body"]) == ({"N": "1"}, {"S": '{"settings":[{}]}'})
    used = encode("spec", "key", Stored(settings=[Setting(), Setting(quorum=2)]))
    assert (used["v"], used["body"]) == ({"N": "2"}, {"S": '{"settings":[{},{"quorum":2}]}'})
    assert decode(Stored, used).settings[1].quorum == 2
    monkeypatch.setattr("pulsemap.store.items.FORMAT", 1)
    with pytest.raises(Unreadable, match="Upgrade this one"):
        decode(Stored, used)
