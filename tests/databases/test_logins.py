"""A password that a server's own client takes works, and trouble with an account is no failure."""

import json
import time
from contextlib import ExitStack
from itertools import count
from types import SimpleNamespace

import pytest

from pulsemap.probes.account import Account
from tests.support.databases import PASSWORD, USER, Mariadb, Mysql, Postgres, Valkey
from tests.support.servers import outcome, probe

PASSES, PROBER_ERROR = ("passing", "ok"), ("pending", "prober_error")
NAMES = (f"user{number}" for number in count())


@pytest.fixture(scope="module")
def real():
    with ExitStack() as undo:
        started = {}
        yield lambda kind: started.get(kind) or started.setdefault(kind, kind(undo).start())


@pytest.mark.parametrize(
    "password",
    [
        "blue\U0001f600kettle",  # SASLprep forbids it.
        "blue\tkettle",
        "kettle\U0001f201",  # It would be allowed once normalized.
        "kettle\u0340",
        "\u00ad",  # It is mapped to nothing.
        "no\u00a0break \u2168 so\u00adft",
        "\u05d0kettle\u2168",  # It mixes directions.
        "a=b,c" * 100,
    ],
    ids=ascii,
)
def test_postgres_takes_any_password(real, ask, password):
    server, user = real(Postgres), f"{next(NAMES)},=\U0001f600"
    server.ask(f"""CREATE ROLE "{user}" LOGIN PASSWORD '{password}'""")
    assert outcome(ask(server, user=user, password=password)) == PASSES


def test_postgres_may_hash_a_password_once(real, ask):
    server, user = real(Postgres), next(NAMES)
    server.ask(f"SET scram_iterations = 1; CREATE ROLE {user} LOGIN PASSWORD '{PASSWORD}'")
    assert outcome(ask(server, user=user)) == PASSES


def test_mariadb_takes_ed25519(real, ask):
    server, user = real(Mariadb), next(NAMES)
    plugin = f"VIA ed25519 USING PASSWORD('{PASSWORD}')"
    server.ask("INSTALL SONAME 'auth_ed25519'", f"CREATE USER {user} IDENTIFIED {plugin}")
    assert outcome(ask(server, user=user)) == PASSES
    assert outcome(ask(server, user=user, password="rotated")) == PROBER_ERROR


def test_a_long_password_needs_tls_for_sha256(real, ask):
    server, user, password = real(Mysql), next(NAMES), "kettle" * 40
    server.ask(f"CREATE USER {user} IDENTIFIED WITH sha256_password BY '{password}'")
    verdict = ask(server, user=user, password=password)
    assert outcome(verdict) == (PASSES if ask.uses_tls else PROBER_ERROR)
    assert ask.uses_tls or "the password is too long for sha256_password" in verdict.output


WITH = f"PASSWORD '{PASSWORD}'"
BY = f"IDENTIFIED BY '{PASSWORD}'"


@pytest.mark.parametrize(
    ("kind", "account", "check", "words"),
    [
        (Postgres, f"{WITH} CONNECTION LIMIT 0", {}, "too many connections for role"),
        (Postgres, f"{WITH} NOLOGIN", {}, "not permitted to log in"),
        (Postgres, f"{WITH} VALID UNTIL '2001-01-01'", {}, "authentication failed"),
        (Postgres, WITH, {"database": "lost"}, "does not exist"),
        (Postgres, WITH, {"query": "SELECT n FROM jobs"}, "permission denied for table jobs"),
        *(
            (kind, *case)
            for kind in (Mysql, Mariadb)
            for case in [
                (f"{BY} PASSWORD EXPIRE", {}, "password"),
                (f"{BY} PASSWORD EXPIRE", {"role": "primary"}, "password"),
                (f"{BY} PASSWORD EXPIRE", {"query": "SELECT 1"}, "password"),
                (f"{BY} ACCOUNT LOCK", {}, "locked"),
                (f"{BY} WITH MAX_QUERIES_PER_HOUR 1", {}, "max_"),
                (f"{BY} REQUIRE X509", {}, "Access denied"),
                (BY, {"database": "shop"}, "Access denied"),
                (BY, {"query": "SELECT n FROM shop.jobs"}, "command denied"),
                (BY, {"maxLag": "5s"}, "privilege"),
            ]
        ),
    ],
    ids=lambda each: each if isinstance(each, str) and PASSWORD not in each else "",
)
def test_trouble_with_the_account_is_named_and_is_no_failure(
    real, ask, kind, account, check, words
):
    server, user = real(kind), next(NAMES)
    server.ask(f"CREATE USER {user} {account}")
    verdict = ask(server, user=user, **check)
    assert (outcome(verdict), words in verdict.output) == (PROBER_ERROR, True), verdict.output


def test_a_redis_account_needs_only_what_the_check_asks(real, ask):
    server, user = real(Valkey), next(NAMES)
    assert "+OK" in server.ask(f"ACL SETUSER {user} on >{PASSWORD} +ping")
    assert outcome(ask(server, username=user)) == PASSES
    verdict = ask(server, username=user, role="primary")
    assert (outcome(verdict), "INFO is not allowed" in verdict.output) == (PROBER_ERROR, True)


class RotatingSecret:
    """As RDS keeps it."""

    NAME = "rds!db-01234567-89ab-cdef-0123-456789abcdef"

    def __init__(self):
        self.value, self.fetches = {"username": USER, "password": PASSWORD}, 0
        self.account = Account(lambda: SimpleNamespace(secretsmanager=self), "", time.time)

    def get_secret_value(self, **request):
        assert request == {"SecretId": self.NAME}
        self.fetches += 1
        return {"SecretString": json.dumps(self.value)}

    def probe(self, server):
        user, password = ({"secretRef": {"name": self.NAME, "key": key}} for key in self.value)
        check = {"username" if server.TYPE == "redis" else "user": user, "password": password}
        return probe(server.port, account=self.account, **{server.TYPE: check})


@pytest.mark.parametrize(
    ("kind", "create", "change"),
    [
        (Valkey, "ACL SETUSER {} on >{} +ping", "ACL SETUSER {} resetpass >{}"),
        (Postgres, "CREATE USER {} PASSWORD '{}'", "ALTER USER {} PASSWORD '{}'"),
        (Mariadb, "CREATE USER {} IDENTIFIED BY '{}'", "ALTER USER {} IDENTIFIED BY '{}'"),
    ],
    ids=["redis", "postgres", "mysql"],
)
def test_a_rotation_costs_no_probe(real, kind, create, change):
    server, secret, user = real(kind), RotatingSecret(), f"rotating{next(NAMES)}"
    for name in (user, f"{user}_clone"):
        server.ask(create.format(name, "first"))
    secret.value = {"username": user, "password": "first"}
    assert (outcome(secret.probe(server)), secret.fetches) == (PASSES, 1)

    # With one user, and then with two that take turns.
    for fetches, (name, password) in enumerate([(user, "second"), (f"{user}_clone", "first")], 2):
        server.ask(change.format(user, password))
        secret.value = {"username": name, "password": password}
        assert (outcome(secret.probe(server)), secret.fetches) == (PASSES, fetches)

    server.ask(change.format(f"{user}_clone", "unknown"))
    verdict = secret.probe(server)
    assert (outcome(verdict), secret.fetches, user in verdict.output) == (PROBER_ERROR, 4, False)
