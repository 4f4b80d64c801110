"""A letter is a member. Upper case is in the sink, and lower case was taken out by pulsemap.

P passing, C critical, U undecided, M maintenance, S no longer selected, D deleted.
`+` is new and passing, and `-` is new and critical.
J passes and is joining. X passes, and Y is critical, and the balancer calls both unhealthy.
"""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulsemap.health.assessment import Desired
from pulsemap.model.endpoint import Endpoint, Listed, Listing, Observed
from pulsemap.model.kinds.cloudmap import OWNER_ATTRIBUTE
from pulsemap.model.records.sink_state import Action, Change, LastApplied
from pulsemap.reconcile.capacity import take_census
from pulsemap.reconcile.observed import Candidate, locate
from pulsemap.reconcile.plan import finalizing, plan, record_of_call
from pulsemap.reconcile.policy import Policy

DESIRED = {
    "P": Desired.IN,
    "+": Desired.IN,
    "C": Desired.FAILING,
    "-": Desired.FAILING,
    "U": Desired.AS_IS,
    "M": Desired.MAINTENANCE,
    "S": Desired.UNSELECTED,
    "D": Desired.DELETED,
    "J": Desired.IN,
    "X": Desired.IN,
    "Y": Desired.FAILING,
}
UNUSED = {"J": Observed.JOINING, "X": Observed.UNHEALTHY, "Y": Observed.UNHEALTHY}
NOW = 1000


class Sink:
    def __init__(self, letters, balancer=True, percent=50, registers=True):
        peak = sum(letter not in "+-J" for letter in letters) or None
        self.policy = Policy(registers, percent, not balancer, not balancer, peak, NOW)
        self.candidates, self.last_applied, listed = [], {}, {}
        for number, letter in enumerate(letters):
            name = f"{number:03}"
            endpoint = Endpoint(id=name)
            desired = DESIRED[letter.upper()]
            verdict = Desired.IN if desired is Desired.UNSELECTED else desired
            self.candidates.append(Candidate(name, endpoint, desired, "", verdict))
            if letter.isupper():
                listed[name] = Listed(endpoint, UNUSED.get(letter, Observed.SERVING))
                self.last_applied[name] = LastApplied(
                    workload=name, endpoint=endpoint, served=letter != "J"
                )
            elif letter.islower():
                self.last_applied[name] = LastApplied(
                    workload=name,
                    endpoint=endpoint,
                    served=True,
                    action=Action.TAKE_OUT,
                    accepted_at=0,
                )
                if not balancer:
                    listed[name] = Listed(endpoint, Observed.OUT)
        self.listing = Listing(
            listed, not balancer, not balancer, lag=10, owner_attribute=OWNER_ATTRIBUTE
        )

    def members(self):
        return take_census(
            locate(self.candidates, self.last_applied.values(), self.listing, NOW), None, NOW
        )[0]

    def plan(self, refused=frozenset()):
        return plan(self.members(), self.policy, refused)

    def sync(self):
        """Applies the plan, with a listing that lags. Returns # for each member in traffic."""
        self.last_applied = {
            member.key: member.last_applied for member in self.members() if member.last_applied
        }
        for step in ("additions", "removals"):
            for change in getattr(self.plan(), step):
                key = change.endpoint.key
                applied = record_of_call(self.last_applied.get(key), change, NOW)
                self.last_applied[key] = applied.revised(held=change.action.adds)
        return "".join("#" if member.serving else "." for member in self.members())


@pytest.mark.parametrize(
    ("letters", "balancer", "service"),
    [
        ("+", "#", "#"),
        ("-", ".", "."),
        ("C", "#", "#"),
        ("M", ".", "."),
        ("D", ".", "."),
        ("S", "#", "#"),
        ("PC", "#.", "#."),
        ("CC", "##", "##"),
        ("cC", "##", "##"),
        ("Mc", ".#", ".#"),
        ("S+", ".#", ".#"),
        ("S-", "#.", "#."),
        ("Uu", "#.", "#."),
        ("Duu", ".##", ".##"),
        ("C+", ".#", ".#"),
        ("PCC", "#..", "#.."),
        ("CCC", "###", "###"),
        ("UCC", "#..", "#.."),
        ("uCC", "###", "###"),
        ("CC-", "###", "###"),
        ("PcCC", "#.#.", "#.#."),
        ("PCpc", "#.#.", "#.#."),
        ("PMCC", "#.#.", "#.#."),
        ("PDDccc", "#..#..", "#..#.."),
        ("P" * 196 + "C" * 4, "#" * 196 + "." * 4, "#" * 196 + "." * 4),
        ("P" * 50 + "C" * 150, "#" * 100 + "." * 100, "#" * 100 + "." * 100),
        ("c" * 100 + "C" * 100, "#" * 200, "#" * 200),
    ],
    ids=lambda value: value[:8],
)
def test_who_gets_traffic(letters, balancer, service):
    assert Sink(letters, balancer=True).sync() == balancer
    assert Sink(letters, balancer=False).sync() == service


@pytest.mark.parametrize(
    ("letters", "calls"),
    [
        ("CJ", ".."),
        ("CX", ".."),
        ("SJ", ".."),
        ("SSSSPJJJ", ".---...."),
        ("PYCCC", ".-.--"),
        ("PJcc", "...."),
        ("PXccc", "..+.."),
        ("YY", ".."),
    ],
)
def test_what_the_balancer_does_not_use_frees_nothing(letters, calls):
    sink = Sink(letters)
    made = {int(each.workload): "-+"[each.action.adds] for each in sink.plan().changes}
    assert "".join(made.get(position, ".") for position in range(len(letters))) == calls


def test_members_count_from_when_they_are_first_seen_to_serve():
    adopted = Sink("PCCCCC")
    adopted.last_applied.clear()
    assert adopted.sync() == "###..."


def test_a_floor_of_zero_switches_failing_open_off():
    assert Sink("CCC", balancer=False, percent=0).sync() == "..."
    assert Sink("CCC", balancer=True, percent=0).sync() == "#.."


def test_the_floor_does_not_count_on_an_addition_that_was_refused():
    sink = Sink("C+")
    assert sink.plan(refused={"001"}).changes == ()
    assert sink.sync() == ".#"


def test_a_member_that_could_not_be_put_back_does_not_lower_the_floor():
    assert Sink("pPPC", percent=75).plan(refused={"000"}).changes == ()


def test_gating_registers_nothing_and_puts_back_only_its_own():
    assert Sink("P+pC", registers=False).sync() == "#.#."


def test_what_someone_else_drains_is_not_put_back():
    sink = Sink("P+")
    sink.listing.listed["001"] = Listed(Endpoint(id="001"), Observed.DRAINING)
    assert sink.plan().changes == ()


@pytest.mark.parametrize(("letters", "action"), [("Pp", Action.PUT_BACK), ("Pc", Action.TAKE_OUT)])
def test_a_call_that_may_not_have_arrived_is_settled_either_way(letters, action):
    sink = Sink(letters)
    sink.last_applied["001"] = sink.last_applied["001"].model_copy(update={"accepted_at": None})
    assert [change.action for change in sink.plan().changes] == [action]


fleets = st.text("PpCcUuMmSsDd+-", min_size=1, max_size=12)


@given(fleets, st.booleans(), st.integers(0, 100), st.booleans())
def test_planning_again_after_applying_yields_nothing(letters, balancer, percent, registers):
    sink = Sink(letters, balancer, percent, registers)
    sink.sync()
    assert sink.plan().changes == ()


@given(st.text("PpCc", min_size=1, max_size=12), st.booleans(), st.integers(0, 100))
def test_failing_checks_never_break_the_floor(letters, balancer, percent):
    serving = Sink(letters, balancer, percent).sync().count("#")
    assert serving >= max(len(letters) * percent // 100, balancer)


@given(
    st.lists(st.sampled_from([*"PpJCcY", "damped C", "damped c"]), max_size=8), st.integers(0, 100)
)
def test_no_member_that_serves_leaves_for_one_that_does_not_serve_yet(kinds, percent):
    sink = Sink([each[-1] for each in kinds], percent=percent)
    sink.candidates = [
        replace(each, damped=kind.startswith("damped"))
        for each, kind in zip(sink.candidates, kinds, strict=True)
    ]
    serving = {each.key for each in sink.members() if each.serving}
    floor = max((sink.policy.peak or 0) * percent // 100, 1)
    staying = serving - {each.endpoint.key for each in sink.plan().removals}
    assert len(staying) >= min(floor, len(serving))


@pytest.mark.parametrize(
    ("letter", "balancer", "expected"),
    [("p", False, [Action.PUT_BACK]), ("+", False, []), ("+", True, [])],
)
def test_letting_go_after_a_registration_that_may_not_have_arrived(letter, balancer, expected):
    sink = Sink(letter, balancer)
    endpoint = Endpoint(id="000", attributes={} if balancer else {OWNER_ATTRIBUTE: "a"})
    again = Change(action=Action.REGISTER, endpoint=endpoint, workload="000", why="")
    sink.last_applied["000"] = record_of_call(sink.last_applied.get("000"), again, None)
    assert [change.action for change in finalizing(sink.members(), "", sink.listing)] == expected


def test_a_failing_member_whose_first_registration_is_in_doubt_makes_up_the_floor():
    sink = Sink("-M")
    first = Change(action=Action.REGISTER, endpoint=Endpoint(id="000"), workload="000", why="")
    sink.last_applied["000"] = record_of_call(None, first, None)
    assert [each.workload for each in sink.plan().removals] == ["001"]
