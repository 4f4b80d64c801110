"""How the index of some workloads goes into the stored records."""

import pytest

from pulsemap.index import merge
from pulsemap.index.build import index_of
from pulsemap.index.merge import NeedsRebuild, Scope
from pulsemap.model.records.index import SinksByOwner
from pulsemap.model.resource import Ref
from tests.support.documents import checks, document, parsed, workload

SINK = document("TargetGroup", "web", workloads={"prefixes": ["web-"]})


def key(number):
    return f"Workload/default/web-{number}"


def scope(*numbers):
    return Scope(frozenset(map(key, numbers)))


def records(*numbers, **check):
    index = index_of(parsed(checks(**check), SINK, *(workload(f"web-{n}", 80) for n in numbers)))
    return index.checks[0], index.memberships[0]


@pytest.mark.parametrize(
    ("within", "names"),
    [
        (scope(2, 3), ["web-1", "web-3"]),
        (scope(3), ["web-1", "web-2", "web-3"]),
        (Scope(), ["web-3"]),
        (Scope(skipped={key(1), key(3)}), ["web-1"]),
    ],
)
def test_only_the_entries_in_the_scope_are_replaced(within, names):
    (check, members), (new_check, new_members) = records(1, 2), records(3)
    assert merge.check(check, new_check, within).names == names
    assert merge.membership(members, new_members, within, {}).names == names


def test_only_a_rebuild_creates_or_redefines_a_record():
    (check, members), (redefined, _) = records(1, 2), records(2, tcp={})
    for stored in (None, check):
        with pytest.raises(NeedsRebuild):
            merge.check(stored, redefined, scope(2))
    for stored in (None, members.revised(version="older")):
        with pytest.raises(NeedsRebuild):
            merge.membership(stored, members, scope(2), {})
    assert merge.check(check, redefined, Scope(skipped={key(1)})).names == ["web-2"]


def test_a_member_whose_spec_cannot_be_read_stays():
    kept = merge.membership(records(1, 2)[1], records(2)[1], Scope(), {Ref.parse(key(1)): "bad"})
    assert [(each.unreadable, len(each.expected)) for each in kept.workloads] == [
        ("bad", 0),
        ("", 1),
    ]


def test_only_a_rebuild_takes_a_sink_from_a_node():
    old, new = (SinksByOwner(bucket="00", sinks={"Node//a": (f"ELB/default/{n}",)}) for n in "xy")
    both = ("ELB/default/x", "ELB/default/y")
    assert merge.sinks_by_owner(old, new, scope(1)).by_owner == {"Node//a": both}
    assert merge.sinks_by_owner(old, new, Scope()) == new
    assert merge.sinks_by_owner(old, new.revised(by_owner={}), Scope()) is None


def test_a_scope_touches_only_the_pages_that_may_have_its_keys():
    ranges = [(key(1), key(3)), (key(3), key(5)), (key(6), key(9))]
    assert [scope(4).touches(*each) for each in ranges] == [False, True, False]
