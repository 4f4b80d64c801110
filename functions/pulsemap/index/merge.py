"""Replaces the entries of some workloads and nodes in a stored record, and keeps the others."""

from bisect import bisect_left
from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from pulsemap.model.records.index import SinkMembership, SinksByOwner
from pulsemap.model.records.rounds import IndexedCheck
from pulsemap.model.resource import Ref

E = TypeVar("E")


class NeedsRebuild(Exception):
    """A record is missing, damaged or out of date, so changing some of its entries is no help."""


@dataclass(frozen=True)
class Scope:
    """The keys of the workloads and nodes that are being indexed, whether or not they exist."""

    named: frozenset[str] | None = None  # None stands for all of them.
    skipped: Container[str] = frozenset()

    @property
    def is_whole(self) -> bool:
        return self.named is None

    def __contains__(self, key: str) -> bool:
        return key not in self.skipped and (self.named is None or key in self.named)

    def touches(self, first: str, last: str) -> bool:
        """Returns whether any of its keys lies from `first` to `last`."""
        position = bisect_left(self._in_order, first)
        return self.is_whole or any(key <= last for key in self._in_order[position : position + 1])

    @cached_property
    def _in_order(self) -> list[str]:
        return sorted(self.named or ())


def check(stored: IndexedCheck | None, part: IndexedCheck, scope: Scope) -> IndexedCheck:
    """A redefined check loses its other targets, or they would record results as the old check."""
    same = stored and (stored.of_nodes, stored.spec.fingerprint) == (
        part.of_nodes,
        part.spec.fingerprint,
    )
    if not (kept := stored if same else None) and not scope.is_whole:
        raise NeedsRebuild
    targets = _entries(kept.by_owner if kept else {}, part.by_owner, scope)
    goes_on = kept and kept.has_targets and kept.spec == part.spec
    return part.revised(
        targets=tuple(targets.values()),
        since=kept.since if kept and goes_on else part.since,
        count=stored.count if stored else 1,
        group=stored and stored.group,
        # Only a rebuild reads all the sinks.
        required=kept.required if kept and not scope.is_whole else part.required,
    )


def membership(
    stored: SinkMembership | None, part: SinkMembership, scope: Scope, unreadable: Mapping[Ref, str]
) -> SinkMembership:
    """A member whose spec cannot be read stays, because it would otherwise seem to have left."""
    if not (scope.is_whole or (stored and stored.version == part.version)):
        raise NeedsRebuild
    old, new = stored.by_owner if stored else {}, part.by_owner
    for ref, message in unreadable.items():
        if (key := str(ref)) in old:
            new[key] = old[key].revised(expected=(), unreadable=message)
    return part.revised(workloads=tuple(_entries(old, new, scope).values()))


def sinks_by_owner(
    stored: SinksByOwner | None, part: SinksByOwner, scope: Scope
) -> SinksByOwner | None:
    """Only a rebuild takes a sink from a node, as workloads outside the scope may be on it."""
    old = stored.by_owner if stored else {}
    sinks = _entries(old, part.by_owner, scope)
    if not scope.is_whole:
        for node in (key for key in part.by_owner if key.startswith("Node/")):
            sinks[node] = tuple(sorted({*old.get(node, ()), *part.by_owner[node]}, key=Ref.parse))
    return part.revised(by_owner=sinks) if sinks else None


def _entries(old: Mapping[str, E], new: Mapping[str, E], scope: Scope) -> dict[str, E]:
    entries = {key: each for key, each in old.items() if key not in scope}
    entries |= {key: each for key, each in new.items() if key in scope}
    return {key: entries[key] for key in sorted(entries)}
