"""Makes the calls of one sync to a sink, and stores each call before making it."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from pulsemap.health.assessment import Desired
from pulsemap.model.clock import is_future
from pulsemap.model.endpoint import Listing, Observed
from pulsemap.model.records.sink_state import Action, Change, LastApplied, SinkState
from pulsemap.reconcile.capacity import take_census
from pulsemap.reconcile.observed import OPERATION_PATIENCE, Candidate, Member, locate
from pulsemap.reconcile.plan import record_of_call
from pulsemap.reconcile.record import SinkRecord, SyncReport
from pulsemap.sinks.base import SINK_ERRORS, Adapter, Outcome, SinkError

# Seconds of the function's time that must be left. Additions stop early enough to leave time for
# removals, and removals stop early enough for a call's retries and for storing the state.
_RESERVED_FOR_REMOVALS = 35
_RESERVED_FOR_RECORD = 20


@dataclass
class Applier:
    """Makes calls to one sink, and keeps the sink's last-applied records in step with them."""

    adapter: Adapter
    listing: Listing
    read_at: float  # When the listing was asked for.
    state: SinkState  # Every call changes its `last_applied`.
    record: SinkRecord
    report: SyncReport
    clock: Callable[[], float]
    time_left: Callable[[], float]
    errors: list[str] = field(default_factory=list)
    put_off: int = 0  # How many changes were left untried, for the next sync.
    leaving: set[str] = field(default_factory=set)  # Endpoints that their owner is removing.
    # An instance is launching, so a last member that cannot be removed yet is no error.
    awaits_launch: bool = False

    def __post_init__(self) -> None:
        self._set_last_applied(_clamped(self.read_at, each) for each in self.state.last_applied)

    def has_time(self, reserved: float = _RESERVED_FOR_RECORD) -> bool:
        return self.time_left() > reserved

    def members(self, candidates: Iterable[Candidate]) -> list[Member]:
        """Returns each candidate's observed state, allowing for the calls made so far."""
        return take_census(self._locate(candidates), self.state.capacity, self.read_at)[0]

    def update_records(
        self,
        candidates: Iterable[Candidate],
        record_of: Callable[[Member], LastApplied | None] = lambda each: each.last_applied,
    ) -> list[Member]:
        """Returns the same as `members`, and puts each member's `record_of` in the state."""
        members, capacity = take_census(self._locate(candidates), self.state.capacity, self.read_at)
        self._set_last_applied(map(record_of, members))
        self.state = self.state.revised(capacity=capacity)
        return members

    def save(self, **fields: object) -> SinkState:
        at_provider = self.state.at_provider | self.adapter.at_provider
        self.state = self.record.save(self.state.revised(at_provider=at_provider, **fields))
        return self.state

    @contextmanager
    def catching(self, what: str) -> Iterator[None]:
        """Catches and records a sink error, so that the rest of the sync still runs."""
        try:
            yield
        except SINK_ERRORS as raised:
            self.errors.append(f"Could not {what}: {(error := SinkError.of(raised))}")
            self.report.throttled |= error.throttled

    def add(self, changes: Sequence[Change], members: Sequence[Member]) -> set[str]:
        """Makes the additions, and returns the keys of the endpoints that were not added."""
        keys = {change.endpoint.key for change in changes}
        instances = {m.key: m.instance for m in members if m.key in keys and m.instance}
        on_tasks = [m for m in members if m.key in keys and m.task]
        withheld = {*instances, *(each.key for each in on_tasks)}
        with self.catching("ask which instances and tasks are leaving"):
            leaving = self.adapter.leaving(set(instances.values()))
            ended = self.ended_tasks(on_tasks)
            withheld = {key for key, instance in instances.items() if instance in leaving} | ended
            self.leaving |= withheld
        allowed = [change for change in changes if change.endpoint.key not in withheld]
        held = {each.key for each in members if each.key in keys and each.desired is not Desired.IN}
        not_done = self._carry_out(allowed, lambda: self.has_time(_RESERVED_FOR_REMOVALS), held)
        self._look_again(keys - withheld - not_done)
        return withheld | not_done

    def put_back(self, changes: Sequence[Change], members: Sequence[Member]) -> None:
        """Adds members, but gives up on any that cannot be registered, so that finalizing ends."""
        tried = len(self.report.outcomes)
        self.add(changes, members)
        hopeless = [e for e in self.report.outcomes[tried:] if e.error and e.error.unregistrable]
        keys = {each.change.endpoint.key for each in hopeless}
        self._set_last_applied(
            each for each in self.state.last_applied if each.endpoint.key not in keys
        )
        messages = set(map(_error_message, hopeless))
        self.errors = [each for each in self.errors if each not in messages]

    def record_tasks(self, changes: Sequence[Change], members: Sequence[Member]) -> None:
        """Records the ECS task at each address to take out, so no other task is put back there."""
        keys = {each.endpoint.key for each in changes if each.action is Action.TAKE_OUT}
        found = [m.endpoint for m in members if m.key in keys and m.discovered and not m.instance]
        with suppress(*SINK_ERRORS):  # A failing member has to go all the same.
            tasks = self.adapter.tasks_at(found) if found else {}
            self._set_last_applied(
                each.revised(task=tasks.get(key, each.task)) for key, each in self._by_key().items()
            )

    def ended_tasks(self, members: Sequence[Member]) -> set[str]:
        """Returns the members that were taken out, and whose ECS task has lost the address."""
        with_task = [each for each in members if each.task]
        tasks = self.adapter.tasks_at([each.endpoint for each in with_task]) if with_task else {}
        return {each.key for each in with_task if tasks.get(each.key) != each.task}

    def remove(self, changes: Sequence[Change], still_wanted: Callable[[], bool]) -> None:
        """Makes the removals for as long as there is time and `still_wanted` returns True."""
        self.swap(changes, still_wanted)
        if not self.errors:
            with self.catching("send the list again"):
                self.adapter.refresh()

    def swap(self, changes: Sequence[Change], still_wanted: Callable[[], bool]) -> None:
        """Makes removals, and in the same call any additions that take their place."""

        def go_on() -> bool:
            with self.catching("look for a freeze"):
                return self.has_time() and still_wanted()
            return False

        self._carry_out(changes, go_on)

    def follow_up(self) -> set[str]:
        """Polls the asynchronous calls under way, and returns the endpoints whose call failed."""
        known, failed, now = self._by_key(), set(), self.clock()
        for key, applied in known.items():
            if applied.operation and applied.action and self.has_time(_RESERVED_FOR_REMOVALS):
                result = self.adapter.follow_up(applied)
                if result is True:
                    known[key] = applied.revised(operation=None)
                elif result or now - (applied.accepted_at or 0) > OPERATION_PATIENCE:
                    change = Change.model_validate({**dict(applied), "why": ""})
                    error = result or SinkError("Timeout", "it never finished")
                    self._report(Outcome(change, error))
                    known[key] = applied.revised(operation=None, action=None, accepted_at=None)
                    if not result and applied.action.adds:  # It may still finish, so it is awaited.
                        known[key] = known[key].revised(joining_since=now)
                    failed.add(key)
        self._set_last_applied(known.values())
        return failed

    def _locate(self, candidates: Iterable[Candidate]) -> list[Member]:
        return [
            replace(each, observed=Observed.DRAINING)
            if each.key in self.leaving and not each.registered
            else each
            for each in locate(candidates, self.state.last_applied, self.listing, self.read_at)
        ]

    def _look_again(self, added: set[str]) -> None:
        """Marks new members as joining, unless a second listing already shows them serving."""
        verdicts, known, joined = self.listing.has_verdicts, self._by_key(), set()
        joining = {key for key in added if verdicts or known[key].operation}
        if joining and self.has_time(_RESERVED_FOR_REMOVALS):
            with suppress(*SINK_ERRORS):
                joined = set(filter(self.adapter.read().shows_serving, joining))
        for key in joining:
            # If the member also showed as serving before the call, both listings may be stale.
            if key in joined and not self.listing.shows_serving(key):
                known[key] = known[key].revised(operation=None)
            elif verdicts:
                known[key] = known[key].revised(joining_since=known[key].accepted_at)
        self._set_last_applied(known.values())

    def _carry_out(
        self, changes: Sequence[Change], go_on: Callable[[], bool], held: Container[str] = ()
    ) -> set[str]:
        """Stores and makes the changes. Returns the endpoints whose call failed or was put off."""
        if not changes:
            return set()
        before = self._by_key()
        intents = {
            c.endpoint.key: record_of_call(before.get(c.endpoint.key), c, None) for c in changes
        }
        intents |= {key: each.revised(held=True) for key, each in intents.items() if key in held}
        self._set_last_applied({**before, **intents}.values())
        self.save()  # Before the calls, so that they can be undone even after a crash.

        after, not_done = dict(before), set(intents)
        self.put_off += len(changes)
        for outcome in self.adapter.apply(changes, go_on):
            key = outcome.change.endpoint.key
            if outcome.error is None:
                at = max(self.clock(), self.read_at)
                after[key] = record_of_call(intents[key], outcome.change, at, outcome.operation)
                not_done.discard(key)
            elif not outcome.error.certain:
                after[key] = intents[key]
            self._report(outcome)
            self.put_off -= 1
        self._set_last_applied(after.values())
        self.report.unfinished |= bool(self.put_off)
        return not_done

    def _by_key(self) -> dict[str, LastApplied]:
        return {each.endpoint.key: each for each in self.state.last_applied}

    def _set_last_applied(self, applied: Iterable[LastApplied | None]) -> None:
        kept = sorted(filter(None, applied), key=lambda each: each.endpoint.key)
        self.state = self.state.revised(last_applied=tuple(kept))

    def _report(self, outcome: Outcome) -> None:
        self.report.outcomes.append(outcome)
        if outcome.error and not (self.awaits_launch and outcome.error.keeps_last_member):
            self.report.throttled |= outcome.error.throttled
            self.errors.append(_error_message(outcome))


def _error_message(outcome: Outcome) -> str:
    change, error = outcome.change, outcome.error
    assert error
    return f"Could not {change.action} {change.workload}: {error}. {error.hint}"


def _clamped(now: float, applied: LastApplied) -> LastApplied:
    """Replaces with `now` the times that were stored while a clock was ahead."""
    times = ("accepted_at", "joining_since", "idle_since")
    return applied.revised(**{n: now for n in times if is_future(getattr(applied, n) or 0, now)})
