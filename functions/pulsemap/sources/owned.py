"""Writes the workloads that a Discovery or a sink has found, and never those of another owner."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from pulsemap.aws import side_by_side
from pulsemap.context import Context
from pulsemap.inventory.expand import names_of_discovered
from pulsemap.messaging.queues import is_discovery
from pulsemap.model.endpoint import Endpoint
from pulsemap.model.records.declared import Declared, Stage
from pulsemap.model.resource import Ref, Step
from pulsemap.sources.base import Found
from pulsemap.store.partition import Conflict, Row


class Edit(NamedTuple):
    """A change to one workload."""

    old: Row[Declared] | None
    new: Declared | None

    @property
    def step(self) -> Step:
        if self.new and not self.new.withdrawn:
            return Step(self.new.resource.ref, "configured" if self.old else "created")
        assert self.old
        return Step(self.old.value.resource.ref, "deleted")

    @property
    def what(self) -> str:
        """The word for the history: the stage that the server has entered, or the step's verb."""
        old, new = self.old and self.old.value.stage, self.new and self.new.stage
        if self.old and self.new and old is not new:
            return f"marked as {new or 'in service'}"
        return self.step.verb


def stem_of(member: Endpoint) -> str:
    """Returns the text that a member's workload is named for."""
    return member.id if member.port is None else f"{member.id}-{member.port}"


class Owned:
    """One read of the workloads that an owner has, and of the names that it may give new ones."""

    def __init__(self, context: Context, owner: Ref, stems: Iterable[str] | None = None) -> None:
        """It reads the workloads named for `stems`, or without them the owner's whole namespace."""
        self._context, self._owner, self._table = context, owner, context.table.tolerant()
        self._rows: dict[str, Row[Declared]] = {}
        self._read: set[str] = set()
        if stems is None:
            rows = self._table.specs.each(f"Workload/{owner.namespace}/")
            self._rows = {row.value.key: row for row in rows if self._owns(row)}
        self._fetch(stems or ())

    @property
    def rows(self) -> list[Row[Declared]]:
        return [row for row in self._rows.values() if self._owns(row)]

    @property
    def is_complete(self) -> bool:
        """Whether `rows` has all of the owner's workloads. An unreadable one may be the owner's."""
        return not any(key.startswith("Workload/") for key in self._table.specs.unreadable)

    def edits(self, found: Sequence[Found]) -> list[Edit]:
        """Returns the changes that give each of these members an up-to-date workload."""
        self._fetch(stem_of(each.member) for each in found)
        edits, unclaimed, claimed = [], self._unclaimed(), set[str]()
        for server in found:
            keys = self._keys(stem_of(server.member))
            ours = [key for key in keys if self._stands_for(key, server.member, {str(self._owner)})]
            inherited = [key for key in keys if self._stands_for(key, server.member, unclaimed)]
            free = [key for key in keys if key not in self._rows and key not in claimed]
            # A draining server does get a workload, since others may have put it in a gated sink.
            is_needless = server.stage is Stage.STOPPING or server.is_warm
            # An unreadable workload may be this member's, and it must not get a second.
            if is_needless or any(key in self._table.specs.unreadable for key in keys):
                free = []
            for key in (*ours, *inherited, *free)[:1]:
                claimed.add(key)
                old = self._rows.get(key)
                if (new := self._declared(Ref.parse(key), server, old)) is not (old and old.value):
                    edits.append(Edit(old, new))
        return edits

    def write(self, edits: Sequence[Edit], go_on: Callable[[], bool] = lambda: True) -> list[Edit]:
        """Makes edits while `go_on()` holds, and returns them. It yields to an open apply."""

        def make(edit: Edit) -> Edit | None:
            with suppress(Conflict):  # The next listing looks again.
                if not go_on():
                    return None
                if edit.new:
                    self._rows[edit.new.key] = self._table.specs.put_now(edit.new, edit.old)
                elif edit.old:
                    self._table.specs.delete(edit.old)
                    del self._rows[edit.old.value.key]
                return edit
            return None

        return [*filter(None, side_by_side(make, edits))]

    def _owns(self, row: Row[Declared]) -> bool:
        return row.value.declared_by == str(self._owner)

    def _keys(self, stem: str) -> list[str]:
        names = names_of_discovered(stem, self._owner)
        return [str(Ref("Workload", self._owner.namespace, name)) for name in names]

    def _fetch(self, stems: Iterable[str]) -> None:
        keys = {key for stem in stems for key in self._keys(stem)} - self._read
        self._rows |= self._table.specs.among(keys - self._rows.keys())
        self._read |= keys

    def _unclaimed(self) -> set[str]:
        """Returns the Discoveries that were removed, whose workloads another may take over."""
        owners = {row.value.declared_by for row in self._rows.values()} - {str(self._owner)}
        keys = {each for each in owners if is_discovery(each)}
        return keys - self._table.specs.in_force(keys).keys() - self._table.specs.unreadable.keys()

    def _stands_for(self, key: str, member: Endpoint, owners: set[str]) -> bool:
        stored = self._rows[key].value if key in self._rows else None
        is_theirs = stored and stored.declared_by in owners
        return bool(stored and is_theirs and stored.member and stored.member.key == member.key)

    def _declared(self, ref: Ref, found: Found, row: Row[Declared] | None) -> Declared:
        """Returns the record to store, which is the very one in `row` if nothing changes."""
        resource, now = found.workload(ref.namespace, ref.name), self._context.clock()
        stage = row.value.next_stage(found.stage) if row else found.stage
        origin = {"declared_by": str(self._owner), "member": found.member, "stage": stage}
        fields = {"resource": resource, **origin}
        if row is None:
            uid = uuid.uuid4().hex[:12]
            return Declared.model_validate({**fields, "uid": uid, "updatedAt": now})
        if (new := row.value.revised(**fields, unmatched=False, withdrawn=False)) is row.value:
            return new
        return new.revised(resource=row.value.resource).updated(resource, now)


def delete_all(context: Context, owner: Ref) -> None:
    """Deletes an owner's workloads. Raises Conflict if some are left."""
    owned = Owned(context, owner)
    owned.write([Edit(row, None) for row in owned.rows])
    if owned.rows:
        raise Conflict(f"some workloads of {owner.title} are still to be deleted")
