"""The apply, a steady minute, single changes, and the heaviest events."""

import json
from collections import Counter

from benchmarks.apart import modelled
from benchmarks.rig import aws_ids, sqs_event
from benchmarks.scale.shapes import Fleet
from pulsemap import wiring
from tests.support.documents import parsed

GROWING = ("the apply's modelled time", "its CPU", "its calls")
_RATES = {"read": 3000, "write": 1000}  # DynamoDB's units a second, for one partition.


def _total(meters):
    return sum(meters.values(), Counter())


def _indexes(function, event):
    """Returns whether this is `index` at the beginning or the end of an apply."""
    records = event["Records"] if function == "index" else ()
    return any(each["dynamodb"]["Keys"]["pk"]["S"] == "apply" for each in records)


def make_a_rebuild_due(rig):
    rig.runtime.context.table.summaries.update("all", lambda summary: summary.revised(swept_at=0))


def _await_serving(rig, number, prefix=""):
    served = rig.run_until(lambda: rig.cloud.serving(prefix) >= number, 300)
    assert served, f"only {rig.cloud.serving(prefix):,} of {number:,} workloads serve"


def load(rig, fleet):
    rig.apart, started = _indexes, rig.cloud.now
    with rig.measuring() as meters:
        rig.apply(fleet.documents())
        _await_serving(rig, fleet.size)
    used = _total(meters)
    parts = ", ".join(f"{name} {each['cpu']:.1f}s" for name, each in meters.items())
    # The command line is taken to be as quick as the function that applies a deploy's manifests.
    seconds = sum(
        modelled(name.replace("apply", "deploy"), each["cpu"], each["calls"])
        for name, each in meters.items()
    )
    print(
        f"  The apply, until all serve: a modelled {seconds:,.0f}s if nothing overlapped, "
        f"{used['cpu']:.1f}s of CPU ({parts}), "
        f"{used['calls']:,} calls, {rig.cloud.now - started:.0f}s of waiting"
    )
    print(f"    index, so far: {rig.describe('index')}")
    return dict(zip(GROWING, (seconds, used["cpu"], used["calls"]), strict=True))


def steady(rig, fleet):
    rig.apart = lambda function, event: (
        function in ("sweep", "dispatch") or _indexes(function, event)
    )
    # The first minute is not steady, as its syncs confirm the registrations. Most of it is skipped.
    with rig.holding("probe"):
        rig.cloud.now += 50
    rig.run(10)
    for units in rig.cloud.table.units.values():
        units.clear()
    rig.run(60)
    for kind, units in rig.cloud.table.units.items():
        ((key, most),) = units.most_common(1)
        print(
            f"  A steady minute's busiest partition key, `{key}`: "
            f"{most / 60:,.1f} {kind} units a second, of {_RATES[kind]:,}"
        )
    print(f"  A sweep in that minute: {rig.describe('sweep')}")
    make_a_rebuild_due(rig)
    assert rig.invoke("sweep", {})["rebuilt"], "the sweep did not rebuild the index"
    print(f"  With a sweep that rebuilds the index: {rig.describe('sweep')}")
    rig.settle()


def _items(title, meters):
    figures = {}
    for what in ("items read", "items written"):
        figures[f"{title}, {what}"] = total = _total(meters)[what]
        parts = ", ".join(f"{name} {each[what]:,}" for name, each in meters.items() if each[what])
        print(f"  {title.capitalize()}: {total:,} {what} ({parts})")
    return figures


def change_of_health(rig, fleet):
    """Runs the queued rounds one at a time, and counts the one that takes a workload out."""
    cloud, name = rig.cloud, fleet.victim
    rig.verdicts.down.add(name)
    with rig.holding("probe") as rounds:
        while cloud.cloud_map.health[fleet.app(0)][name] == "HEALTHY":
            assert rounds, f"no round took {name} out"
            due, body = rounds.pop(0)
            cloud.now = max(cloud.now, due)
            with rig.measuring() as meters:
                rig.invoke("probe", sqs_event(body))
                rig.settle()
    return _items("one change of health", meters)


def registration(rig, fleet):
    rig.apart, before = lambda function, event: function == "api", rig.cloud.serving()
    figures = {}
    for number, title in enumerate(("the minute's first registration", "one registration"), 1):
        with rig.holding("probe"), rig.measuring() as meters:
            assert fleet.register(rig, 0, f"new{number}"), "the registration was refused"
            rig.settle()
            _await_serving(rig, before + number)
        figures |= _items(title, meters)
    return figures


def heaviest(rig, fleet):
    """Deploys 1,000 more workloads, runs an interval in full batches, and draws the page."""
    rig.apart, rig.full_batches = lambda function, event: True, True
    resources = parsed(*Fleet("a", 1000, "deployed").documents())
    event = dict.fromkeys(("StackId", "RequestId", "LogicalResourceId"), "bench")
    event |= {"RequestType": "Create", "ResourceType": wiring.MANIFESTS_RESOURCE}
    event["ResourceProperties"] = {
        "Documents": json.dumps([each.document() for each in resources]),
        "AwsIds": {str(ref): id_ for ref, id_ in aws_ids(resources).items()},
    }
    assert rig.invoke("deploy", event)["Status"] == "SUCCESS", "the deploy failed"
    rig.settle()
    _await_serving(rig, 1000, "deployed")
    rig.cloud.now += 10  # The rounds of a whole interval fall due together.
    rig.settle()
    assert fleet.victim in rig.invoke("page", {}), "the page does not name the failing workload"
    print("  After a deploy of 1,000 more workloads, with messages in full batches")
    for function in sorted(rig.peaks):
        print(f"    {function}: {rig.describe(function)}")
