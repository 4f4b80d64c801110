"""Packs small checks into groups, because most of a round's cost does not depend on its size."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, count, pairwise
from typing import Self

from pulsemap.model.records.rounds import CheckGroup, GroupMember, IndexedCheck
from pulsemap.store import layout

_SLACK = 1.1  # How far registrations may overfill a group before its checks are packed again.
_WORTH_A_QUERY = 40  # Reading this many statuses in vain costs as much as another query.


@dataclass(frozen=True)
class Footprint:
    """What the packing needs to know of a check, so that it never holds all the targets."""

    head: IndexedCheck  # Its outline.
    statuses: int
    fill: float  # How much of a group it takes up, by its targets or by its bytes.

    @classmethod
    def of(cls, check: IndexedCheck) -> Self:
        text = check.model_dump_json(exclude_none=True)
        size = len(check.targets) if check.count == 1 else check.count * layout.PAGE_SIZE
        fill = max(size / layout.PAGE_SIZE, len(text.encode()) / layout.PAGE_BYTES)
        return cls(check.outline, size, fill)


def packed(checks: Iterable[Footprint]) -> list[CheckGroup]:
    """Returns the groups that these checks should be in."""
    in_order = sorted(checks, key=lambda each: each.head.key)
    ends = accumulate(each.statuses for each in in_order)
    last_status = {each.head.key: end for each, end in zip(in_order, ends, strict=True)}

    def is_far(one: Footprint, next_: Footprint) -> bool:
        between = last_status[next_.head.key] - next_.statuses - last_status[one.head.key]
        return between > _WORTH_A_QUERY

    alike = defaultdict(list)
    for each in in_order:
        alike[each.head.series].append(each)
    return [
        CheckGroup(
            name=name,
            members=tuple(GroupMember(check=each.head.check) for each in pack),
            breaks=tuple(next_.head.key for one, next_ in pairwise(pack) if is_far(one, next_)),
        )
        for series, members in alike.items()
        if series
        for name, pack in _named_packs(series, members).items()
        if len(pack) > 1
    ]


def grouped(checks: Sequence[IndexedCheck]) -> tuple[list[IndexedCheck], list[CheckGroup]]:
    """Returns the shards and the groups that these checks would have in a new stack."""
    shards: list[IndexedCheck] = []
    for check in checks:
        pages = [each.content for each in layout.drafted(check)]
        shards += (each.revised(number=n, count=len(pages)) for n, each in enumerate(pages))
    groups = packed(Footprint.of(shard) for shard in shards if not shard.number)
    names = {key: group.name for group in groups for key in group.check_keys}
    return [each.revised(group=names.get(each.key)) for each in shards], groups


def rounds_at_once(checks: Sequence[IndexedCheck]) -> int:
    """Returns how many rounds run at once if every target hangs, with one extra round.

    A check that selects nothing yet counts as one, as its workloads may register later.
    """
    shards, groups = grouped(checks)
    return len(groups) + sum(not each.group for each in shards) + 1


def fill_of(checks: Iterable[Footprint]) -> float:
    return round(sum(each.fill for each in checks), 6)


def _named_packs(series: str, checks: Sequence[Footprint]) -> dict[str, list[Footprint]]:
    """Keeps the present groups while they are nearly as few as new ones, as a move shifts slots."""
    present = defaultdict(list)
    for each in checks:
        present[each.head.group or ""].append(each)
    kept = {
        name: pack
        for name, pack in present.items()
        if name.rpartition(".")[0] == series and len(pack) > 1 and fill_of(pack) <= _SLACK
    }
    loose = (each for each in checks if each.head.group not in kept)
    free = (name for n in count() if (name := f"{series}.{n}") not in kept)
    repaired = kept | dict(zip(free, _packs(loose), strict=False))
    fresh = {f"{series}.{number}": pack for number, pack in enumerate(_packs(checks))}
    return repaired if len(repaired) <= len(fresh) * _SLACK else fresh


def _packs(checks: Iterable[Footprint]) -> Iterator[list[Footprint]]:
    pack: list[Footprint] = []
    filled = 0.0
    for each in checks:
        if pack and round(filled + each.fill, 6) > 1:
            yield pack
            pack, filled = [], 0
        pack.append(each)
        filled += each.fill
    if pack:
        yield pack
