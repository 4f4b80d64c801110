"""What was stored in each format opens whole. Never edit a format-N file: add another."""

import json
import lzma
from pathlib import Path

import pytest

from pulsemap.messaging.queues import SyncRequest
from pulsemap.model.records.rounds import Round, Tick
from pulsemap.reports.overview import Overview
from pulsemap.store.items import FORMAT, Unreadable, decode, encode, text_of
from pulsemap.store.partition import Partition
from tests.simulation.shop import open_shop

HERE = Path(__file__).parent
# The partitions that the first sweep builds again from the specs.
REBUILT = ("roster", "group", "selection", "routes", "selectors", "lap", "bookmark")
# Format 2's count of a sink's members. It opens as `capacity`, which test_upgrade.py shows.
OLD_FLOOR = {"turnover", "retired"}


def items_in(name):
    data = (HERE / name).read_bytes()
    if name.endswith(".jsonl"):
        return [json.loads(line) for line in data.splitlines()]
    return json.loads(lzma.decompress(data) if name.endswith(".xz") else data)["items"]


@pytest.fixture
def opened():
    """Returns how to get a context whose table holds these items."""
    with open_shop() as shop:

        def load(items):
            for item in items:
                shop.rig.table.parts.setdefault(item["pk"]["S"], {})[item["sk"]["S"]] = item
            return shop.rig.context

        yield load


def holds_all_of(opened, stored):
    if isinstance(stored, dict):
        keys = stored.keys() - OLD_FLOOR
        return all(key in opened and holds_all_of(opened[key], stored[key]) for key in keys)
    if isinstance(stored, list):
        return len(opened) == len(stored) and all(map(holds_all_of, opened, stored))
    return opened == stored


@pytest.mark.parametrize("name", sorted(each.name for each in HERE.glob("format-*")))
def test_every_field_of_every_item_opens(opened, name):
    items = items_in(name)
    table = opened(items).table.tolerant()
    partitions = [each for n in dir(table) if isinstance(each := getattr(table, n), Partition)]
    partitions += (*vars(table.history).values(), table.applies.list)
    records = {
        (each._part, row.revision): row.value
        for each in partitions
        if isinstance(each, Partition)
        for row in each.rows().values()
    }
    lasting = [e for e in items if "body" in e and not e["pk"]["S"].startswith(REBUILT)]
    assert len(lasting) > 10
    for item in lasting:
        record = records[item["pk"]["S"], item["rev"]["S"]].model_dump(mode="json")
        assert holds_all_of(record, json.loads(text_of(item))), item["sk"]


def test_the_fingerprints_of_format_1_still_match(opened):
    health = Overview(opened(items_in("format-1.jsonl"))).health
    assert {ref.name: each.health.word for ref, each in health.items()} == {
        "web-1": "critical",
        "web-2": "passing",
        "web-3": "maintenance",
        "web-4": "warning",
        "host-a": "warning",
    }


def test_messages_of_format_1():
    assert Tick.model_validate_json('{"check":"a/b/c"}').check == "a/b/c"
    assert SyncRequest.model_validate_json('{"sink":"ELB/a/b"}').key == "ELB/a/b"
    round_ = Round.model_validate_json('{"check":"a/b/c","shard":0,"slot":5.5,"period":null}')
    assert round_.slot == 5.5


def test_an_item_of_a_later_format_asks_for_an_upgrade():
    item = encode("spec", "key", Tick(check="a/b/c"))
    assert decode(Tick, item).check == "a/b/c"
    with pytest.raises(Unreadable, match="Upgrade this one"):
        decode(Tick, item | {"v": {"N": str(FORMAT + 1)}})
