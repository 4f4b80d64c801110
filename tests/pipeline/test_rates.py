"""Many sinks, under the rates that Elastic Load Balancing documents."""

from collections import Counter

from tests.pipeline.test_limits import new_group, targets_of
from tests.support.documents import checks, document, workload


def fits(times, burst, rate):
    """Whether a token bucket would let all these calls through."""
    tokens, last = burst, times[0]
    for time in times:
        tokens, last = min(burst, tokens + (time - last) * rate) - 1, time
        if tokens < 0:
            return False
    return True


def adopt(world, number):
    """Returns the groups, and a list that gets the time of each call and whether it failed."""
    ports, arns = (
        [world.start(f"web-{n}") for n in (1, 2)],
        [new_group(world) for _ in range(number)],
    )
    for arn in arns:
        targets = [{"Id": "127.0.0.1", "Port": port} for port in ports]
        world.aws.elbv2.register_targets(TargetGroupArn=arn, Targets=targets)
        world.clock.now += 0.25
    world.run(10)
    answers = []
    world.aws.elbv2.meta.events.register(
        "response-received",
        lambda parsed_response, **_: answers.append((world.clock.now, "Error" in parsed_response)),
    )
    web = {"mode": "gate", "workloads": {"prefixes": ["web-"]}}
    world.apply(
        checks(interval="10s"),
        *(workload(f"web-{n}", port) for n, port in enumerate(ports, 1)),
        *(document("TargetGroup", f"g{n}", arn=arn, **web) for n, arn in enumerate(arns)),
    )
    return arns, answers


def test_200_target_groups_sync_each_minute_on_half_of_the_rate(world):
    arns, answers = adopt(world, 200)
    # The first minute has the apply's syncs, which also read the tags, and the second a sweep's.
    for burst, rate in (40, 7.5), (20, 5):
        world.run(61)
        assert set(arns) <= {call.params.get("TargetGroupArn") for call in world.calls}
        assert sum(each.in_sync for each in world.table.sinks.values()) == 200
        assert fits([time for time, _ in answers], burst, rate)
        world.calls.clear()
        answers.clear()


def test_a_server_leaves_more_groups_than_one_burst_of_calls_would_reach(world):
    _, answers = adopt(world, 30)
    world.run(11)
    world.servers["web-2"].stop()
    world.run(20 + 11)
    assert Counter(call.operation for call in world.sink_writes()) == {"DeregisterTargets": 30}
    assert not any(throttled for _, throttled in answers)


def test_a_removal_that_meets_a_spent_quota_does_not_wait_for_the_sweep(site):
    site.servers["web-1"].stop()
    with site.refusing(lambda call: call.service == "elbv2"):
        site.run(11)
    assert len(targets_of(site, site.id_of("TargetGroup"))) == 4
    site.run(31)
    assert not any(each.function == "sweep" for each in site.delivered)
    assert site.serving() == ["web-2", "web-3", "web-4"]


def test_retries_end_before_lambda_would_take_them_for_a_loop(site):
    site.lose = lambda delivery: delivery.function == "sweep"
    site.servers["web-1"].stop()
    site.run(5)
    with site.refusing(lambda call: call.service == "elbv2"):
        site.run(6)
        site.calls.clear()
        site.skip(minutes=5)
    assert 0 < sum(call.service == "elbv2" for call in site.calls) <= 4
