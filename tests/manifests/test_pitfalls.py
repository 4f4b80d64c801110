"""JSON assertions that are valid JMESPath, and cannot mean what they seem to."""

from contextlib import suppress
from random import Random

import pytest
from pydantic import ValidationError

from pulsemap.model.definitions.expectation import HttpExpectation


@pytest.mark.filterwarnings("ignore:deprecated string literal")
@pytest.mark.parametrize(
    ("text", "mend"),
    [
        ("healthy != false", "Write `false`, in backticks"),
        ("True == db.up", "Write `true`, in backticks"),
        ("length(checks[?ok == false]) == `0`", "Write `false`"),
        ("contains(flags, true)", "Write `true`"),
        ("healthy != `False`", "Write `false`"),
        ("status != Unhealthy", "Write 'Unhealthy'"),
        ("degraded != status", "Write 'degraded'"),
        ('status == "UP"', "Write 'UP'"),
        ("!contains(checks[*].status, DOWN)", "Write 'DOWN'"),
        ("status != 'DOWN' || status != 'OFF'", "Join them with &&"),
        ("checks[*].ok && ready", "Count the exceptions"),
        ("values(checks) != 'DOWN'", "Count the exceptions"),
        ("!(status == 'DOWN' || 'FAIL')", "Compare the field with each"),
        ("!db.down", "Write !(a.b)"),
        ("load < '0.9'", "Write `0.9`"),
        ("length(errors) == '0'", "Write `0`"),
        ("status == ('UP' || 'OK')", "Compare the field with each"),
        ("true", "Write `true`"),
        ("status != DOWN", "Write 'DOWN', in single quotes"),
        ("db.state != down", "Write 'down'"),
        ('"DOWN" != status', "Write 'DOWN'"),
        ('!contains(errors, "disk")', "Write 'disk'"),
        ("checks[*].status != 'DOWN'", "Count the exceptions"),
        ("components.*.depth < `5`", "Count the exceptions"),
        ("!status == 'DOWN'", "Write !(a == b)"),
        ("`1` < depth < `5`", "cannot be chained"),
        ("depth < '100'", "Write `100`, in backticks"),
        ("healthy > `false`", "Use == or !="),
        ("'status' != 'DOWN'", "never depends on the reply"),
        ("status == status", "never depends on the reply"),
        ("status == 'UP' || 'OK'", "status == 'UP' || status == 'OK'"),
        ("`true`", "tests nothing"),
        ("up && length(peers)", "would never pass"),
        ("checks[?status == 'UP']", "would never pass"),
    ],
)
def test_it_loads_and_has_a_mend(text, mend):
    assert mend in str(HttpExpectation(json=text).pitfall)


@pytest.mark.parametrize(
    "text",
    [
        "healthy",
        "!draining",
        "!(db.down)",
        "Leader == ID",
        "peers && `true`",
        "state == desiredState",
        "status == expected",
        "healthy == 'False'",
        "date >= '20300101'",
        "peers[1:3] == `[]`",
        "checks[?ok] && ready",
        "status != 'DOWN' || mode != 'live'",
        """contains(message, 'state=="ok"')""",
        "healthy != `false`",
        "error == null",
        "status == 'true'",
        "votes.true > votes.false",
        "ready == total",
        "desired == healthy",
        "ready == @.TOTAL",
        "UP == `true`",
        "\"content-type\" == 'json'",
        '"in-use" == total',
        'depth < "max-depth"',
        "checks[?status != 'UP'] == `[]`",
        "!(checks[?status != 'UP'])",
        "!draining == `true`",
        "(a > b) == `true`",
        "(mode || 'normal') == 'normal'",
        "length(peers) && up",
        "version >= '2.1'",
        "checks[*].status | contains(@, 'UP')",
        "checks[?name == 'db'] | [0].status == 'UP'",
    ],
)
def test_what_means_what_it_says_is_left_alone(text):
    assert HttpExpectation(json=text).pitfall is None


ATOMS = ["a", "UP", '"b-c"', "@", "*", "'1'", "`1`", "`[]`", "`{}`", "`null`", "[0]", "[::2]"]
FORMS = [
    *(f"{{}} {each} {{}}" for each in ("==", "!=", "<", "&&", "||", "|")),
    *("!{}", "({})", "{}.a", "{}[0]", "{}[1:]", "{}[]", "{}[*].a", "{}.*", "{}[?{}]", "['a']"),
    *("length({})", "contains({}, {})", "sort_by({}, &{})", "not_null({}, {})", "{{k: `1`}}"),
]


def test_any_expression_that_loads_can_be_examined():
    """The sweep examines stored checks, so an exception here would stop it."""
    random, examined = Random(1), 0

    def expression(depth):
        if not depth:
            return random.choice(ATOMS)
        return random.choice(FORMS).format(*(expression(random.randrange(depth)) for _ in "12"))

    deep = ["|".join("a" * 490).join(["(", ") < '1'"]), "||".join(["a==b"] * 160), "!" * 200 + "a"]
    for text in (*deep, *(expression(4) for _ in range(2000))):
        with suppress(ValidationError):
            examined += HttpExpectation(json=text).pitfall is None
    assert examined > 500
