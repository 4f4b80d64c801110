"""A Discovery of many instances, and one whose workload is damaged."""

import pytest

from tests.simulation.commands import Operator
from tests.simulation.rig import Rig
from tests.simulation.sinks import instance_of
from tests.support.cloud import DISCOVERIES

LISTING = {
    "Records": [
        {"body": '{"sink": "Discovery/default/tagged"}', "attributes": {"SentTimestamp": "9" * 13}}
    ]
}


def list_twice(instances, between=lambda rig: None):
    """Returns the workloads, and the partitions that the second listing writes."""
    rig, written = Rig(), []
    rig.sweeps = rig.streams = False
    with rig, Operator(rig) as operator:
        rig.compute.launched = dict.fromkeys(range(instances), 0)
        assert operator.apply(DISCOVERIES[0]).code == 0
        rig.time.join(rig.invoke("discover", LISTING))
        between(rig)
        rig.observer.on_item = lambda part, key, item: written.append(part)
        rig.before_call = lambda operation, *_: "write" in operation and written.append(operation)
        rig.time.join(rig.invoke("discover", LISTING))
    assert rig.errors == []
    return [key for key in rig.table.parts["spec"] if key.startswith("Workload/")], written


@pytest.mark.integration
def test_listing_5000_unchanged_instances_writes_only_the_discoverys_state():
    workloads, written = list_twice(5000)
    assert (len(workloads), written) == (5000, ["discovery"])


def test_an_instance_whose_workload_is_unreadable_gets_no_second_one():
    def damage(rig):
        item = rig.table.parts["spec"][f"Workload/default/{instance_of(1)}"]
        rig.table.set(item, item | {"body": {"S": "{"}})

    assert len(list_twice(3, damage)[0]) == 3


def test_a_workload_that_was_unreadable_for_a_while_still_goes_with_its_instance(shop):
    shop.rig.compute.launched = dict.fromkeys(range(3), 0)
    shop.apply(DISCOVERIES[0])
    shop.run(70)
    item = shop.items("spec")[key := f"Workload/default/{instance_of(1)}"]
    shop.rig.table.set(item, item | {"body": {"S": "{"}})
    shop.rig.terminated = {1}
    shop.run(200)
    shop.rig.table.set(item, item)
    shop.run(300)
    assert key not in shop.items("spec")
