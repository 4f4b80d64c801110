"""Finds the workloads and nodes that a selector has lost, and that must not be dropped yet.

- A workload that leaves a sink keeps its checks, because the sink may hold it in traffic.
- A HealthChecks that selects nothing any more keeps its targets, because that is probably a typo,
  and a workload with no checks would be put into traffic.

The indexer marks such owners before it stores the index that lacks them. `lifecycle.marks` removes
the marks.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from pulsemap.index.build import Index
from pulsemap.index.merge import Scope
from pulsemap.model.records.declared import Kept
from pulsemap.model.records.index import IndexedWorkload, SinkMembership
from pulsemap.model.records.rounds import IndexedCheck, source_of
from pulsemap.model.resource import Ref


def new_marks(
    index: Index,
    scope: Scope,
    memberships: Iterable[SinkMembership],
    checks: Iterable[IndexedCheck],
    now: float,
) -> list[Kept]:
    """Returns the marks to store before `index` replaces these memberships and checks."""
    marks = dict(index.kept)

    def mark_of(owner: str) -> Kept:
        return marks.get(owner) or Kept(owner=owner, uid=index.declared[owner].uid, at=now)

    for owner, sink, retagged in _left_sinks(index, scope, memberships):
        mark = mark_of(owner)
        marks[owner] = mark.revised(sinks=tuple(sorted({*mark.sinks, sink})), retagged=retagged)
    for owner, source, selects_nothing in _left_checks(index, scope, checks):
        if (mark := mark_of(owner)).sinks or selects_nothing:
            marks[owner] = mark.revised(checks=tuple(sorted({*mark.checks, source})))
    return [each for owner, each in marks.items() if each != index.kept.get(owner)]


def _left_sinks(
    index: Index, scope: Scope, stored: Iterable[SinkMembership]
) -> Iterator[tuple[str, str, bool]]:
    """Yields each workload that has left a sink, the sink, and whether a tag is the cause."""
    present = {each.sink: each for each in index.memberships}
    renamed = {index.declared[key].replaces: each for key, each in present.items()}
    for old in stored:
        if (new := present.get(old.sink) or renamed.get(old.sink)) is None:
            continue
        members = new.by_owner
        for owner, was in old.by_owner.items():
            if owner not in members and owner in scope and _still_exists(was, index):
                labels = index.declared[owner].resource.metadata.labels
                relabelled = was.found_in is not None and was.workload.metadata.labels != labels
                yield owner, new.sink, relabelled and old.selector == new.selector


def _still_exists(was: IndexedWorkload, index: Index) -> bool:
    declared = index.declared.get(str(was.workload.ref))
    return declared is not None and declared.uid.endswith(was.uid)


def _left_checks(
    index: Index, scope: Scope, stored: Iterable[IndexedCheck]
) -> Iterator[tuple[str, str, bool]]:
    """Yields each owner that has left a HealthChecks, its key, and whether it may select nothing.

    Only a rebuild shows for certain that it selects nothing. The sweep settles other cases.
    """
    targets, selecting = defaultdict[Ref, set[str]](set), set()
    for check in index.checks:
        targets[source_of(check.check)] |= check.by_owner.keys()
        if not all(each.kept for each in check.targets):
            selecting.add(source_of(check.check))
    reaped = {str(each.workload.ref) for each in index.workloads if each.reaped}
    for old in stored:
        if (source := source_of(old.check)) not in targets or source.kind != "HealthChecks":
            continue
        selected = [owner for owner, each in old.by_owner.items() if not each.kept]
        # A change to some workloads leaves the others selected. An apply may not.
        has_others = not scope.is_whole and any(each not in scope for each in selected)
        for owner in selected:
            is_lost = owner not in targets[source] and owner not in reaped
            if is_lost and owner in scope and owner in index.declared:
                yield owner, str(source), source not in selecting and not has_others
