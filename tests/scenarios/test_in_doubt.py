"""Calls to a sink whose outcome pulsemap does not learn."""

import pytest
from botocore.exceptions import ReadTimeoutError

from tests.simulation.aws import error
from tests.simulation.sinks import IN, CloudMap, Updater


@pytest.mark.parametrize("kind", [CloudMap])
def test_a_registration_that_finishes_after_it_was_given_up_is_not_left_behind(shop, monkeypatch):
    def never_finishes(**request):
        if request["InstanceId"] in sink.busy:
            raise error("DuplicateRequest")
        sink.busy.add(request["InstanceId"])
        sink.attributes[request["InstanceId"]] = request["Attributes"]
        sink.operations.append("PENDING")
        return {"OperationId": str(len(sink.operations) - 1)}

    shop.open(2)
    monkeypatch.setattr(sink := shop.sink, "register_instance", never_finishes)
    shop.register("web-3", 3)
    shop.run(60)
    shop.request("DELETE", "web-3")
    shop.run(680)
    sink.busy.clear()
    sink.set("web-3", IN)
    shop.run(300)
    assert shop.serving() == {1, 2}


@pytest.mark.parametrize("kind", [Updater])
def test_an_updaters_next_list_does_not_complete_a_lost_addition_after_maintenance_began(shop):
    def lose(operation, *_):
        if operation == "updater":
            raise ReadTimeoutError(endpoint_url="simulated")

    shop.open(3)
    shop.rig.before_call = lose
    shop.rig.down = {5}
    shop.register("web-4", 4)
    shop.register("web-5", 5)
    shop.run(30)
    shop.rig.sweeps = shop.rig.streams = False
    shop.command("maintenance", "web-4", force=True)
    shop.rig.down = set()
    shop.run(100)
    shop.rig.before_call, shop.rig.sweeps, shop.rig.streams = lambda *_: None, True, True
    shop.run(200)
    assert (shop.serving(), 4 in shop.sink.history) == ({1, 2, 3, 5}, False)
