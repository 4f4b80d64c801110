"""Keeps the stored groups in step with the stored checks."""

from collections.abc import Callable

from pulsemap.aws import side_by_side
from pulsemap.index.groups import Footprint, fill_of, packed
from pulsemap.model.records.rounds import CheckGroup, GroupMember, IndexedCheck
from pulsemap.rounds.roster import read_members
from pulsemap.store.pages import nothing
from pulsemap.store.partition import RACES, retrying, value_of
from pulsemap.store.table import Table

_OVERFULL = 1.3  # A group this full cannot wait for the sweep, as its rounds would take too long.

Moved = Callable[[IndexedCheck, IndexedCheck], None]  # Is told of a check before and after a move.


def regroup(table: Table, moved: Moved) -> None:
    """Packs all checks. At every step, the group that a check names lists it."""
    stored = {item["sk"]["S"]: table.groups.opened(item) for item in table.groups.items()}
    checks = [Footprint.of(row.value) for row in table.checks.heads()]
    groups = packed(checks)
    names = {key: group.name for group in groups for key in group.check_keys}
    movers = [each.head for each in checks if each.head.group != names.get(each.head.key)]

    def save(group: CheckGroup) -> None:
        if group != value_of(stored.get(group.name)):
            stored[group.name] = table.groups.put(group, stored.get(group.name))

    def with_leavers(group: CheckGroup) -> CheckGroup:
        leavers = (GroupMember(check=each.check) for each in movers if each.group == group.name)
        return group.revised(members=(*group.members, *leavers))

    def move(planned: IndexedCheck) -> None:
        row = table.checks.part(planned.key, nothing)
        if row and row.value.group == planned.group and not row.pages:
            new = table.checks.put(row.value.revised(group=names.get(planned.key)), row)
            moved(row.value, new.value)

    list(side_by_side(save, [*map(with_leavers, groups)]))
    list(side_by_side(lambda check: retrying(lambda: move(check), RACES), movers))
    list(side_by_side(save, groups))
    for name in sorted(stored.keys() - names.values()):
        if unused := stored[name]:
            table.groups.delete(unused)


def is_overfull(table: Table, name: str) -> bool:
    group = table.groups.get(name)
    return not group or fill_of(map(Footprint.of, read_members(table.checks, group))) > _OVERFULL
