import secrets

from pulsemap.index.groups import Footprint, grouped, packed, rounds_at_once
from pulsemap.model.kinds.checks import HealthCheck
from pulsemap.model.records.rounds import IndexedCheck
from pulsemap.model.target import Target
from pulsemap.store.layout import PAGE_BYTES


def shard(name, size, **check):
    defaults = {"interval": 10} | ({} if check.keys() & {"ttl", "osService"} else {"tcp": {}})
    spec = HealthCheck(name="ready", **defaults | check)
    targets = tuple(Target(name=f"{name}-{n}", address="127.0.0.1") for n in range(size))
    key = f"default/{name}/ready"
    return IndexedCheck(check=key, number=0, count=1, spec=spec, targets=targets, since=0)


def members(shards):
    return {g.name: [s.check.split("/")[1] for s in g.members] for g in grouped(shards)[1]}


def test_checks_share_by_period_up_to_500_targets():
    sizes = {"a": 300, "b": 200, "c": 1, "d": 499, "e": 2}
    shards = [shard(name, size) for name, size in sizes.items()]
    shards += [shard(name, 1, interval=30) for name in ("aa", "f")]
    assert members(shards) == {"+10s.0": ["a", "b"], "+10s.1": ["c", "d"], "+30s.0": ["aa", "f"]}
    assert [each.group for each in grouped(shards)[0][:5]] == [
        *["+10s.0"] * 2,
        *["+10s.1"] * 2,
        None,
    ]
    assert rounds_at_once(shards) == 5


def test_large_empty_and_pushed_checks_do_not_join_probed_ones():
    shards = [shard("a", 1), shard("b", 501), shard("c", 0)]
    shards += [shard(name, 1, ttl="1m", interval=10) for name in "de"]
    assert members(shards) == {"+10s-ttl.0": ["d", "e"]}


def test_checks_through_ssm_keep_their_own_phases():
    assert members([shard(name, 1, osService={"address": "a"}, interval=60) for name in "ab"]) == {}


def test_a_round_of_long_definitions_reads_no_more_than_a_page():
    shards = [shard(f"app{n}", 1, tcp={"send": secrets.token_hex(2000)}) for n in range(300)]
    groups = grouped(shards)[1]
    assert sum(len(each.members) for each in groups) == 300
    assert max(len(each.members) for each in groups) * 4000 < PAGE_BYTES


def test_a_query_stops_before_many_statuses_of_other_checks():
    others = [shard("b", 10, interval=30), shard("d", 100, interval=20)]
    (group,) = grouped([*(shard(name, 1) for name in "ace"), *others])[1]
    assert group.breaks == ("default/e/ready/0",)


def test_only_an_overfull_group_is_packed_again():
    checks = [shard(f"app{n:02}", 250).revised(group=f"+10s.{n // 2}") for n in range(40)]

    def moved(size):
        now = [shard("app00", size).revised(group="+10s.0"), *checks[1:]]
        names = {
            k: group.name for group in packed(map(Footprint.of, now)) for k in group.check_keys
        }
        return [each.check for each in now if names.get(each.key) != each.group]

    assert moved(290) == []
    assert moved(310) == ["default/app00/ready", "default/app01/ready"]
