"""The recipe for ECS in docs/discovery.md, as it is written there."""

import re
from functools import partial

import yaml

from pulsemap.local.client import Client, record_set
from tests.support.cloud import ZONE
from tests.support.documents import parsed
from tests.support.files import ROOT


def test_a_task_leaves_traffic_unkilled_and_drains_before_it_stops(world):
    page = (ROOT / "docs/discovery.md").read_text()
    documents = [*yaml.safe_load_all(re.search(r"## ECS tasks.*?yaml\n(.*?)```", page, re.S)[1])]
    fleet, _ = world.local.start_fleet(parsed(*documents), 3, is_hidden=True)
    world.apply(*documents)
    resolve = partial(record_set, world.aws, ZONE, "orders.corp.internal")
    ecs, orders = world.aws.ecs, {"cluster": "prod"}
    tasks, (unready, *others) = ecs.list_tasks(**orders)["taskArns"], sorted(resolve()[0])

    fleet.servers[unready][8080].is_failing = True
    world.run(31)
    assert (sorted(resolve()[0]), ecs.list_tasks(**orders)["taskArns"]) == (others, tasks)
    fleet.servers[unready][8080].is_failing = False
    world.run(21)
    assert len(resolve()[0]) == 3

    client = Client(resolve, partial(fleet.locate, port=8080), world.clock)
    client.send()
    ecs.update_service(**orders, service="orders", desiredCount=2)
    world.run(1)
    assert (len(resolve()[0]), len(fleet.servers)) == (2, 3)
    for _ in range(130):
        world.run(1)
        client.send()
    assert (len(fleet.servers), client.lost) == (2, 0)
