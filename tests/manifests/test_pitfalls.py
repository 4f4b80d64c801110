"""JSON assertions that are valid JMESPath, and cannot mean what they seem to."""

import pytest

from pulsemap.model.definitions.expectation import HttpExpectation


@pytest.mark.parametrize(
    ("text", "mend"),
    [
        ("healthy != false", "Write `false`, in backticks"),
        ("True == db.up", "Write `true`, in backticks"),
        ("length(checks[?ok == false]) == `0`", "Write `false`"),
        ("contains(flags, true)", "Write `true`"),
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
