"""Real servers that take a login, and are not a plain database: pools, Sentinels and clusters."""

from contextlib import ExitStack, closing, suppress

import pg8000.native
import pytest
import trustme
import yaml

from pulsemap.model.health import Health, Observation
from pulsemap.model.kinds.checks import HealthCheck
from pulsemap.model.records.rounds import ProbedStatus
from pulsemap.rounds.decide import decide
from tests.support.databases import TLS, USER, Galera, Pgbouncer, Postgres, Valkey
from tests.support.documents import recipe
from tests.support.ports import free_port
from tests.support.servers import outcome
from tests.support.waiting import eventually

PASSES, PROBER_ERROR = ("passing", "ok"), ("pending", "prober_error")
NOT_SERVING = ("critical", "not_serving")


def told(verdict, words):
    return outcome(verdict), words if words in verdict.output else verdict.output


def as_in_the_docs(title, server, ask):
    """Returns the outcome of each check of a recipe."""
    return [
        outcome(ask(server, **without_password(each[server.TYPE])))
        for each in yaml.safe_load(recipe(title))
    ]


def without_password(check):
    return {key: value for key, value in check.items() if key != "password"}


def test_the_recipe_for_rds_is_valid():
    (check,) = yaml.safe_load(recipe("RDS and Aurora"))
    assert HealthCheck(**check).postgres.secrets[0].name.startswith("rds!db-")


def test_a_sentinel_passes_unless_a_role_is_asked_for(servers, ask):
    primary, sentinel = Valkey(servers).start(), Valkey(servers)
    (sentinel.folder / "sentinel.conf").write_text(
        f"sentinel monitor db 127.0.0.1 {primary.port} 1\n"
    )
    sentinel.start(first=("sentinel.conf", "--sentinel"))
    assert outcome(ask(sentinel)) == PASSES
    words = "it is a Sentinel, expected a primary"
    assert told(ask(sentinel, role="primary"), words) == (("critical", "role"), words)


def test_a_redis_cluster_passes_only_while_it_serves_keys(servers, ask):
    node = Valkey(servers)
    node.start("+cluster|info", "--cluster-enabled", "yes", "--cluster-port", free_port())
    assert "CLUSTERDOWN" in node.ask("GET key")
    for role in (None, "primary"):
        assert told(ask(node, role=role), "cluster is down") == (NOT_SERVING, "cluster is down")
    node.ask("CLUSTER ADDSLOTSRANGE 0 16383")
    eventually(lambda: outcome(ask(node, role="primary")), PASSES, 20)
    assert "CLUSTERDOWN" not in node.ask("GET key")


def test_a_busy_valkey_refuses_work(servers, ask):
    server = Valkey(servers).start("--busy-reply-threshold", 1)
    with server.connect() as client:
        client.sendall(b'EVAL "while true do end" 0\r\n')
        eventually(lambda: told(ask(server), "BUSY"), (NOT_SERVING, "BUSY"), 20)


def test_a_galera_node_passes_only_in_its_cluster(servers, ask):
    node = Galera(servers).start()
    assert as_in_the_docs("Galera", node, ask) == [PASSES]
    checks = [{}, {"role": "primary"}, {"query": "SELECT 1"}]
    assert [outcome(ask(node, **each)) for each in checks] == [PASSES] * 3
    node.ask("SET GLOBAL read_only = ON")
    assert told(ask(node, maxLag="5s"), "reports no lag") == (PROBER_ERROR, "reports no lag")
    node.ask("SET GLOBAL read_only = OFF")
    for order, words in [
        ("wsrep_reject_queries = ALL", "wsrep_reject_queries is ALL"),
        ("wsrep_reject_queries = NONE, GLOBAL wsrep_cluster_address = ''", "wsrep_ready is OFF"),
    ]:
        node.ask(f"SET GLOBAL {order}")
        assert [told(ask(node, **each), words) for each in checks] == [(NOT_SERVING, words)] * 3


@pytest.fixture(scope="module")
def postgres():
    with ExitStack() as undo:
        yield Postgres(undo).start()


def test_pgbouncer_and_its_console(servers, postgres, ask):
    pooler, console = Pgbouncer(servers).start(postgres), {"database": "pgbouncer"}
    checks = [
        {},
        {"role": "primary"},
        {"query": "SELECT 1"},
        console,
        console | {"query": "SHOW VERSION"},
    ]
    assert [outcome(ask(pooler, **each)) for each in checks] == [PASSES] * 5
    assert as_in_the_docs("PgBouncer", pooler, ask) == [PASSES] * 2
    for check, words in [
        ({"password": "rotated"}, "authentication failed"),
        ({"user": "nobody"}, "the login was refused"),
        ({"database": "lost"}, "the login was refused"),
        (console | {"role": "primary"}, "it cannot tell its role"),
        (console | {"query": "SHUTDOWN"}, "may only SHOW"),
    ]:
        assert told(ask(pooler, **check), words) == (PROBER_ERROR, words)


def test_a_pgbouncer_that_takes_no_transactions(servers, postgres, ask):
    pooler, words = Pgbouncer(servers).start(postgres, pool_mode="statement"), "made read-only"
    assert outcome(ask(pooler, role="primary")) == PASSES
    assert told(ask(pooler, query="SELECT 1"), words) == (PROBER_ERROR, words)


def test_a_pooler_that_keeps_a_refused_account_waiting_is_not_taken_out(servers, ask):
    postgres = Postgres(servers).start()
    postgres.ask(f"ALTER ROLE {USER} PASSWORD 'rotated'")
    pooler, check = Pgbouncer(servers).start(postgres), HealthCheck(name="up", tcp={})
    status = ProbedStatus(check="a", owner="b", fingerprint="", since=0, status=Health.PASSING)
    verdicts = [ask(pooler, timeout=timeout) for timeout in (10, 0.5, 0.5, 0.5)]
    for slot, verdict in enumerate(verdicts, 1):
        status = decide(status, Observation(verdict, 30 * slot, 30 * slot), check)
    assert [each.reason for each in verdicts] == ["prober_error", *["timeout"] * 3]
    assert (status.status, "authentication failed" in status.prober_error) == (Health.PASSING, True)


def test_a_full_pgbouncer_gives_no_answer(servers, postgres, ask):
    pooler = Pgbouncer(servers).start(postgres, max_client_conn=2)
    with ExitStack() as held:
        for _ in range(3):  # The connection that waited for it to start may still count.
            with suppress(pg8000.native.DatabaseError):
                held.enter_context(closing(pooler.connect()))
        assert told(ask(pooler), "max_client_conn") == (("critical", "refused"), "max_client_conn")


def test_pgbouncer_is_quoted_when_its_server_is_down(servers, ask):
    pooler = Pgbouncer(servers).start(postgres := Postgres(servers).start())
    assert outcome(ask(pooler)) == PASSES
    postgres.kill()
    eventually(lambda: told(ask(pooler, timeout=0.5), "server"), (NOT_SERVING, "server"), 20)


def test_a_bundle_of_several_authorities_verifies_a_server(postgres, ask):
    others = "".join(trustme.CA().cert_pem.bytes().decode() for _ in range(2))
    assert outcome(ask(postgres, tls=TLS | {"ca": others + TLS["ca"]})) == PASSES
    assert outcome(ask(postgres, tls=TLS | {"ca": others})) == ("critical", "tls")
