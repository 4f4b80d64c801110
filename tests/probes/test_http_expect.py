"""JSON assertions, patterns, headers and ranges of statuses."""

import gzip
import json

import pytest

from pulsemap.model.definitions.expectation import HttpExpectation
from tests.probes.test_protocols import account
from tests.support.servers import probe, reply

SPRING = json.dumps(
    {"status": "DOWN", "components": {"db": {"status": "UP"}}, "queue": 12}
).encode()


def ask(servers, answer, timeout=10, then_hang=False, **expect):
    port = servers.http(answer, then_hang=then_hang)
    return probe(port, http={"url": "/", "expect": expect}, timeout=timeout)


@pytest.mark.parametrize(
    ("expect", "body", "reason", "words"),
    [
        ({"json": "status == 'UP'"}, SPRING, "body", "expected status == 'UP', found \"DOWN\""),
        ({"json": "components.db.status == 'UP'"}, SPRING, "ok", "200"),
        ({"json": "status != 'UP' && queue < `10`"}, SPRING, "body", "found 12"),
        ({"json": "contains(['UP', 'DOWN'], status)"}, SPRING, "ok", "200"),
        ({"json": "status"}, SPRING, "body", 'found "DOWN"'),
        ({"json": "length(lost) > `0`"}, SPRING, "body", "does not fit the types"),
        ({"json": "status > `1`"}, SPRING, "body", "expected status"),
        ({"json": "ok"}, b'\xef\xbb\xbf{"ok": true}', "ok", "200"),
        ({"json": "ok"}, b"<html>", "body", "expected JSON, got: <html>"),
        ({"json": "ok"}, b"", "body", "expected JSON, got nothing"),
        ({"json": "ok"}, b"[" * 200_000, "body", "expected JSON"),
        ({"json": "ok"}, b'{"ok": true}'.ljust(256 * 1024), "ok", "200"),
        ({"json": "ok"}, b'{"ok": true}'.ljust(256 * 1024 + 1), "body", "longer than 256 KiB"),
        ({"bodyRegex": r"(?i)^lag: \d{1,2}$"}, b"Lag: 12", "ok", "200"),
        ({"bodyRegex": r"^lag: \d{1,2}$"}, b"lag: 123", "body", "got: lag: 123"),
        ({"bodyRegex": "prêt"}, b"\xff" + "prêt".encode(), "ok", "200"),
        ({"bodyRegex": "(a+)+$"}, b"a" * 200_000 + b"!", "body", "expected a match"),
        ({"bodyRegex": "end"}, b" " * 300_000 + b"end", "body", "in the first 256 KiB"),
        ({"bodyRegex": "a", "body": "b"}, b"a", "body", "expected 'b'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bodies(servers, expect, body, reason, words):
    for answer in reply(200, body), reply(200, gzip.compress(body), "Content-Encoding: gzip"):
        verdict = ask(servers, answer, **expect)
        assert (verdict.reason, words in verdict.output) == (reason, True), verdict.output


def test_a_body_that_stalls_is_not_taken_for_a_whole_one(servers):
    stalls = b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\ntrue"
    assert ask(servers, stalls, 0.5, then_hang=True, json="@").reason == "timeout"


def test_an_expression_that_takes_too_long_ends_at_the_deadline(servers):
    doubling = "@" + "[].[`1`, `1`, `1`, `1`]" * 20 + " == `1`"
    verdict = ask(servers, reply(200, b"[1]"), 0.5, json=doubling)
    assert (verdict.reason, "could not be judged" in verdict.output) == ("prober_error", True)


def test_headers(servers):
    answer = reply(200, b"", "x-ROLE: a", "X-Role: the primary")
    assert ask(servers, answer, header={"X-Role": "primary"}).reason == "ok"
    assert "got 'a, the primary'" in ask(servers, answer, header={"X-Role": "replica"}).output
    assert "in the header X-Other, got none" in ask(servers, answer, header={"X-Other": ""}).output


@pytest.mark.parametrize("expect", [{"json": "a == 'b'"}, {"header": {"A": "b"}}])
def test_nothing_that_may_echo_a_secret_is_shown(servers, expect):
    port = servers.http(reply(200, b'{"a": "hunter2"}', "A: hunter2"))
    check = {"url": "/", "header": {"Key": {"secretRef": {"name": "key"}}}, "expect": expect}
    verdict = probe(port, http=check, account=account("hunter2"))
    assert (verdict.reason, "hunter2" in verdict.output) == ("body", False)


@pytest.mark.parametrize("status", ["200-399", ["2XX", "3xx"], "2xx, 300 - 399"])
def test_ranges_are_stored_as_numbers(servers, status):
    stored = HttpExpectation(status=status).model_dump(mode="json", exclude_none=True)
    assert stored == {"status": [*range(200, 400)]}
    assert ask(servers, reply(302, b"", "Location: /a"), status=status).reason == "ok"
    assert "expected 200-399" in ask(servers, reply(404), status=status).output
