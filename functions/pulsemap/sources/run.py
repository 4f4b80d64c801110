"""Runs one listing of a Discovery, or withdraws the workloads of one that is no longer declared.

Like a sync it is level-triggered, and a FIFO queue gives each Discovery one writer at a time.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from pulsemap import wiring
from pulsemap.aws import AWS_ERRORS
from pulsemap.context import Context
from pulsemap.history import events
from pulsemap.history.recorder import record_done
from pulsemap.inventory import limits
from pulsemap.messaging.queues import SpotWarning
from pulsemap.model import grants
from pulsemap.model.base import Invalid, printable
from pulsemap.model.kinds.discovery import Discovery, DiscoverySpec
from pulsemap.model.location import HOME
from pulsemap.model.records.declared import Declared, Stage
from pulsemap.model.records.discovery import DiscoveryState
from pulsemap.model.records.history import Event
from pulsemap.model.records.sink_state import Condition
from pulsemap.model.resource import Ref
from pulsemap.scaling.hooks import release_groups
from pulsemap.scaling.steward import Steward
from pulsemap.sources.base import SOURCE_ERRORS, Source, SourceError
from pulsemap.sources.ec2 import AutoScaling
from pulsemap.sources.listing import Comparison, compare
from pulsemap.sources.owned import Edit, Owned, stem_of
from pulsemap.sources.types import source_in
from pulsemap.store.partition import Stored, value_of

_RESERVED_FOR_RECORD = 20  # Seconds of the function's time.
_MOST_NOTICES = 5
_SPOT_WARNING = 300  # Seconds for which it counts. EC2 takes the instance after two minutes.
_LISTED = Condition.of("Ready", True, "Listed")


@dataclass
class Lister:
    """Serves one request. Afterwards `state` is what it stored, and `happened` what it did."""

    context: Context
    key: str
    time_left: Callable[[], float]
    state: DiscoveryState = field(init=False)
    happened: list[Event] = field(default_factory=list)
    is_waiting: bool = False  # Whether an instance waits for a hook, so that seconds matter.
    _stored: Stored[DiscoveryState] = None
    _has_groups: bool = False

    def run(self, in_vpc: bool, asked_at: float, warning: SpotWarning | None = None) -> bool:
        """Returns whether the conditions in `state` are those of this run."""
        table, now = self.context.table.tolerant(), self.context.clock()
        declared = table.specs.in_force([self.key]).get(self.key)
        self._stored = table.discoveries.stored(self.key)
        self.state = value_of(self._stored) or DiscoveryState(discovery=self.key)
        if error := table.specs.unreadable.get(self.key):
            self._save(tried_at=now, conditions=_stopped(SourceError("Unreadable", str(error))))
            return True
        if warning and self._stored:
            self._heed(warning)
        if declared is None or not isinstance(discovery := declared.resource, Discovery):
            return not in_vpc and self._finalize()
        if discovery.spec.dns and not in_vpc:
            self.context.queues.pass_into_vpc(self.key)
        # A listing that began after the request has answered it, so that no backlog builds up.
        elif not (
            asked_at + 1 < self.state.tried_at <= now and self.state.version == declared.version
        ):
            self._list(declared, discovery)
            return True
        return False

    def _heed(self, warning: SpotWarning) -> None:
        """Takes the instance out before the listing, which may be slow or fail."""
        now, until = self.context.clock(), warning.at + _SPOT_WARNING
        if until > now:
            self._save(warned=self.state.warned | {warning.instance: until})
            owned = Owned(self.context, Ref.parse(self.key), [warning.instance])
            rows = [row for row in owned.rows if row.value.stage is not Stage.STOPPING]
            edits = owned.write([Edit(row, row.value.enter(Stage.STOPPING, now)) for row in rows])
            self._record(edits, {each.step.ref.name: "EC2 sent a Spot warning" for each in edits})

    def _list(self, declared: Declared, discovery: Discovery) -> None:
        settings, now = self.context.settings, self.context.clock()
        source = source_in(self.context, discovery, settings.allowed_cidrs)
        groups = self.context.table.tolerant().scaling
        place = discovery.spec.place_from(self.context.home)
        source.group_state, source.now = cache(lambda name: groups.get(place.qualified(name))), now
        warned = {id_: until for id_, until in self.state.warned.items() if until > now}
        self.state = self.state.revised(
            observed_generation=declared.generation, tried_at=now, warned=warned
        )
        is_steered = discovery.spec.steered_group is not None
        has_changed = self.state.version != declared.version
        # The hooks come first, as they must go even if the source cannot be listed.
        unreleased = self._release(discovery.spec) if has_changed else None
        steward = Steward(self.context, declared, self._has_time) if is_steered else None
        if steward:
            if self._stored is None:  # A deleted Discovery is finalized only if it has a state.
                self._save()
            steward.set_hooks()
        try:
            comparison = compare(self.context, source, self.state)
        except SOURCE_ERRORS as raised:
            self._save(conditions=_stopped(SourceError.of(raised, source.how_to_grant)))
            return
        if has_changed and is_steered and not source.failure:
            unreleased = self._release(discovery.spec, is_found=True)
        specs = self.context.table.specs
        if (comparison.edits or steward) and specs.in_force([self.key]).get(self.key) != declared:
            return  # The edits are out of date. Whoever changed the spec has asked for a listing.
        trouble, rows = self._write(comparison) or unreleased, comparison.owned.rows
        names = {row.value.resource.name for row in rows}
        refused = self._tend(steward, source, comparison.owned) if steward else None
        if source.failure:
            stopped = _stopped(SourceError.of(source.failure, source.how_to_grant))
            self._save(members=_stems(comparison.owned), conditions=stopped)
            return
        self._save(
            version=self.state.version if trouble else declared.version,
            listed_at=now,
            members=_stems(comparison.owned),
            workloads=len(rows),
            desired_capacity=source.group.desired if isinstance(source, AutoScaling) else 0,
            missing={name: at for name, at in comparison.missing.items() if name in names},
            notices=_few(source.notices),
            conditions=(_LISTED, trouble or refused or _synced(source, comparison)),
        )

    def _release(
        self, spec: DiscoverySpec | None = None, is_found: bool = False
    ) -> Condition | None:
        """Lets go of the groups that it no longer acts on, and returns why not, if so."""
        try:
            self._has_groups = release_groups(self.context, self.key, spec, is_found)
        except AWS_ERRORS as raised:
            hint = grants.tagging("the group", self.context.settings.stack, HOME)
            return _refused("The hooks cannot be removed from their group", raised, hint)
        return None

    def _tend(self, steward: Steward, source: Source, owned: Owned) -> Condition | None:
        assert isinstance(source, AutoScaling)
        workloads = {row.value.member.id: row.value for row in owned.rows if row.value.member}
        steward.tend(source.group, workloads, owned.is_complete)
        self.happened += steward.happened
        self.is_waiting = steward.is_waiting
        stack, location = self.context.settings.stack, source.discovery.spec.location
        hint = grants.tagging(f"the group {source.group.name}", stack, location)
        for error in steward.errors:
            return _refused("The group cannot be acted on", error, hint)
        if why := steward.tag_refusal(source.group):
            return _not_synced("Denied", printable(f"The group cannot be acted on: {why}. {hint}"))
        for instance, why in steward.failed_launches(workloads):
            cause = f"{instance} went on without a pass, and was not abandoned: {why}."
            return _not_synced("LaunchFailed", f"{cause} If a refresh is under way, cancel it.")
        return None

    def _write(self, comparison: Comparison) -> Condition | None:
        """Makes the edits, and returns why some were not made, if so."""
        owned, edits, trouble = comparison.owned, comparison.edits, None
        if not edits:
            return None
        try:
            newcomers = [edit.new.resource for edit in edits if edit.new and not edit.old]
            limits.require_room(self.context.table.read_summary(), newcomers, [])
        except Invalid as refusal:
            edits = [edit for edit in edits if edit.old]
            trouble = _not_synced("TooMany", f"None is added: {refusal}")
        # The new members are stored first, so that a crash leaves no workload that is not known.
        self._save(members=_stems(owned, *(each.new for each in edits if each.new)))
        try:
            made = owned.write(edits, self._has_time)
        except AWS_ERRORS as raised:
            error = SourceError.of(raised)
            self._save(conditions=(_LISTED, _not_synced(error.reason, str(error))))
            raise
        self._record(made, comparison.reasons)
        if left := len(edits) - len(made):
            return _not_synced("Unfinished", f"{left} changes wait for the next listing.")
        return trouble

    def _finalize(self) -> bool:
        """Returns whether a hook could not be removed."""
        if self._stored is None:
            return False
        if unreleased := self._release():
            self._save(conditions=(unreleased,))
        owned, now = Owned(self.context, Ref.parse(self.key)), self.context.clock()
        rows = (row for row in owned.rows if not row.value.withdrawn)
        edits = [Edit(row, row.value.withdraw(now)) for row in rows]
        made = owned.write(edits, self._has_time)
        self._record(made, {each.step.ref.name: "its Discovery was deleted" for each in made})
        # A listing in the VPC may still be writing, so the state stays for one more look.
        is_quiet = abs(now - self.state.tried_at) > wiring.FUNCTIONS["discover"].timeout
        if is_quiet and len(made) == len(edits) and not (unreleased or self._has_groups):
            self.context.table.discoveries.delete(self._stored)
        return bool(unreleased)

    def _has_time(self) -> bool:
        return self.time_left() > _RESERVED_FOR_RECORD

    def _save(self, **fields: object) -> None:
        self.state = self.state.revised(**fields)
        self._stored = self.context.table.discoveries.put(self.state, over=self._stored)

    def _record(self, edits: Sequence[Edit], reasons: Mapping[str, str]) -> None:
        by, now = Ref.parse(self.key).title, self.context.clock()
        steps = ((edit.step.ref, edit.what) for edit in edits)
        done = [events.action(ref, what, now, by, reasons.get(ref.name, "")) for ref, what in steps]
        record_done(self.context, done)
        self.happened += done


def _stems(owned: Owned, *new: Declared) -> tuple[str, ...] | None:
    members = (each.member for each in (*(row.value for row in owned.rows), *new))
    return tuple(sorted({stem_of(each) for each in members if each})) if owned.is_complete else None


def _few(messages: Sequence[str]) -> tuple[str, ...]:
    more = len(messages) - _MOST_NOTICES
    return *messages[:_MOST_NOTICES], *([f"There are {more} more like it."] if more > 0 else [])


def _not_synced(reason: str, message: str) -> Condition:
    return Condition.of("Synced", False, reason, message)


def _refused(what: str, raised: Exception, how_to_grant: str) -> Condition:
    error = SourceError.of(raised, how_to_grant)
    return _not_synced(error.reason, f"{what}. {error}")


def _stopped(error: SourceError) -> tuple[Condition, ...]:
    unchanged = "It cannot be listed, so its workloads stay as they are."
    not_ready = Condition.of("Ready", False, error.reason, str(error))
    return not_ready, _not_synced(error.reason, unchanged)


def _synced(source: Source, comparison: Comparison) -> Condition:
    if source.refusals:
        return _not_synced("AddressRefused", " ".join(_few(source.refusals)))
    if comparison.distrusted:
        message = (
            f"It finds nothing, so its {comparison.distrusted} workloads stay. "
            f"Check {source.discovery.spec.source.subject}, or delete the Discovery."
        )
        return _not_synced("FindsNothing", message)
    return Condition.of("Synced", True, "InSync")
