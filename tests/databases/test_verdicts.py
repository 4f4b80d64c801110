"""Each state of a real Valkey, Postgres, MySQL and MariaDB, with and without TLS."""

import signal
import time
from contextlib import ExitStack, closing, contextmanager, suppress

import pg8000.native
import pymysql
import pytest

from tests.support.databases import PASSWORD, TLS, USER, Mariadb, Mysql, Postgres, Valkey
from tests.support.ports import free_port
from tests.support.servers import outcome, probe
from tests.support.waiting import eventually

PASSES, REFUSED_LOGIN = ("passing", "ok"), ("pending", "prober_error")
WRONG_ROLE, NOT_SERVING = ("critical", "role"), ("critical", "not_serving")


each_kind = pytest.mark.parametrize("kind", [Valkey, Postgres, Mysql, Mariadb])
each_sql_kind = pytest.mark.parametrize("kind", [Postgres, Mysql, Mariadb])


@each_kind
def test_roles(pairs, ask, kind):
    seen = [
        [outcome(ask(server, role=role)) for role in (None, "primary", "replica")]
        for server in pairs(kind)
    ]
    assert seen == [[PASSES, PASSES, WRONG_ROLE], [PASSES, WRONG_ROLE, PASSES]]
    assert ask(pairs(kind)[1], role="Primary").output.endswith("a replica, expected a primary")


@each_kind
def test_a_refused_login_is_the_probers_error(pairs, ask, kind):
    verdict = ask(pairs(kind)[0], password="rotated")
    assert outcome(verdict) == REFUSED_LOGIN
    assert "the login was refused" in verdict.output


@each_kind
def test_a_certificate_of_another_name_is_refused(pairs, ask, kind):
    server, tls = pairs(kind)[0], TLS | {"tlsServerName": "other.example"}
    if ask.uses_tls:
        assert outcome(ask(server, tls=tls)) == ("critical", "tls")
        assert outcome(ask(server, tls=tls | {"tlsSkipVerify": True})) == PASSES
    else:
        assert outcome(ask(server, address=f":{server.tls_port}", tls=tls)) == ("critical", "tls")


@contextmanager
def full(server):
    with ExitStack() as held:
        if server.TYPE == "redis":
            held.enter_context(admin := server.connect()).sendall(b"CONFIG SET maxclients 1\r\n")
            assert admin.recv(99) == b"+OK\r\n"
            held.callback(admin.recv, 99)
            held.callback(admin.sendall, b"CONFIG SET maxclients 100\r\n")
        else:
            with suppress(pg8000.native.DatabaseError, pymysql.OperationalError):
                for _ in range(20):
                    held.enter_context(closing(server.connect()))
        yield


@each_kind
def test_too_many_connections(pairs, ask, kind):
    server = pairs(kind)[0]
    with full(server):
        verdict = ask(server)
    # Valkey closes such a connection before TLS begins, and so cannot say why.
    is_mute = kind is Valkey and ask.uses_tls
    assert outcome(verdict) == ("critical", "tls" if is_mute else "refused")
    eventually(lambda: outcome(ask(server)), PASSES, 10)


@each_kind
def test_a_server_that_accepts_and_hangs(pairs, ask, kind):
    server = pairs(kind)[0]
    server.signal(signal.SIGSTOP)
    try:
        assert outcome(ask(server, timeout=0.3)) == ("critical", "timeout")
    finally:
        server.signal(signal.SIGCONT)


def test_a_valkey_that_never_synced_or_is_loading(servers, ask):
    lost = Valkey(servers).start("--replicaof", "127.0.0.1", free_port())
    assert "+PONG" in lost.ask("PING")
    assert [outcome(ask(lost, role=role)) for role in (None, "replica", "primary")] == [
        NOT_SERVING,
        NOT_SERVING,
        WRONG_ROLE,
    ]
    server = Valkey(servers).start("--enable-debug-command", "yes", "--rdbcompression", "no")
    assert server.ask("DEBUG POPULATE 2000 key 2000\r\nSAVE").count("+OK") == 3
    server.kill()
    server.start("--key-load-delay", 20_000, "--loading-process-events-interval-bytes", 1024)
    verdict = ask(server)
    assert (outcome(verdict), "LOADING" in verdict.output) == (NOT_SERVING, True)


def test_a_postgres_that_is_starting_or_never_synced(servers, pairs, ask):
    source = pairs(Postgres)[0]
    # Without its log, a copy waits for a primary to make it consistent. None is there.
    lost = Postgres(servers)
    lost.call(
        "pg_basebackup",
        "-h",
        "127.0.0.1",
        "-p",
        source.port,
        "-U",
        "postgres",
        "-D",
        "data",
        "-N",
        "-c",
        "fast",
        "-X",
        "none",
    )
    (lost.folder / "data/standby.signal").touch()
    lost.serve()
    verdict = ask(lost)
    assert (outcome(verdict), "is starting up" in verdict.output) == (NOT_SERVING, True)

    recovering = Postgres(servers).replicate(source, hot_standby="off")
    eventually(lambda: "not accepting connections" in ask(recovering).output, True, 20)
    assert outcome(ask(recovering)) == NOT_SERVING


def is_told(ask, server, expected, words, **check):
    def look():
        verdict = ask(server, **check)
        return outcome(verdict), words if words in verdict.output else verdict.output

    eventually(look, (expected, words), 20)
    return True


def test_a_postgres_replica_that_is_behind_or_has_lost_its_source(pairs, ask):
    primary, replica = pairs(Postgres)
    lag = {"maxLag": "300ms"}
    assert outcome(ask(primary, **lag)) == PASSES
    primary.ask("CREATE TABLE IF NOT EXISTS log (n int); INSERT INTO log VALUES (1)")
    time.sleep(0.6)
    assert is_told(ask, replica, PASSES, "is not behind", **lag), "its primary is idle"

    replica.ask("SELECT pg_wal_replay_pause()")
    primary.ask("INSERT INTO log VALUES (2)")
    assert is_told(ask, replica, NOT_SERVING, "behind its source, expected at most 300ms", **lag)
    assert outcome(ask(replica, maxLag="1h", timeout=2)) == outcome(ask(replica)) == PASSES
    replica.ask("SELECT pg_wal_replay_resume()")
    assert is_told(ask, replica, PASSES, "is not behind", **lag)

    ((source,),) = replica.ask("SHOW primary_conninfo")
    for value, expected, words in (
        ("", NOT_SERVING, "does not stream"),
        (source, PASSES, "not behind"),
    ):
        replica.ask(f"ALTER SYSTEM SET primary_conninfo = $${value}$$")
        replica.ask("SELECT pg_reload_conf()")
        assert is_told(ask, replica, expected, words, **lag)


@pytest.mark.parametrize("kind", [Mysql, Mariadb])
def test_a_mysql_replica_that_is_behind_or_has_lost_its_source(pairs, ask, kind):
    primary, replica = pairs(kind)
    lag = {"maxLag": "1s"}
    assert outcome(ask(primary, **lag)) == PASSES
    assert is_told(ask, replica, PASSES, "is not behind", **lag)
    primary.ask("CREATE TABLE IF NOT EXISTS shop.log (n int)")
    with closing(replica.connect()) as blocker:
        blocker.cursor().execute("FLUSH TABLES WITH READ LOCK")
        primary.ask("INSERT INTO shop.log VALUES (1)", "COMMIT")
        assert is_told(ask, replica, NOT_SERVING, "behind its source, expected at most 1s", **lag)
    replica.follow(free_port())
    assert is_told(ask, replica, NOT_SERVING, "has lost its source: ", **lag)
    assert outcome(ask(replica, role="replica")) == PASSES
    replica.follow(primary.port)
    assert is_told(ask, replica, PASSES, "is not behind", **lag)


def test_half_a_record_of_an_open_transaction_is_no_lag(pairs, ask):
    primary, replica = pairs(Postgres)
    gap = "SELECT pg_last_wal_receive_lsn() > pg_last_wal_replay_lsn()"
    with closing(primary.connect()) as job:
        job.run("BEGIN")
        for _ in range(20):
            job.run("INSERT INTO jobs SELECT generate_series(1, 500)")
            time.sleep(0.6)
            # The primary sends the rest of the page now and then, and that closes the gap.
            before, verdict, after = (
                replica.ask(gap),
                ask(replica, maxLag="300ms"),
                replica.ask(gap),
            )
            if before == after == [[True]] and outcome(verdict) == PASSES:
                return
    pytest.fail(f"no probe passed while there was a gap. The last said: {verdict.output}")


@pytest.mark.parametrize("kind", [Mysql, Mariadb])
def test_a_mysql_primary_that_refuses_writes(pairs, ask, kind):
    server, flag = pairs(kind)[0], "transaction_read_only" if kind is Mysql else "tx_read_only"
    server.ask(f"SET GLOBAL {flag} = ON")
    verdict = ask(server, role="primary")
    server.ask(f"SET GLOBAL {flag} = OFF")
    assert (outcome(verdict), flag in verdict.output) == (NOT_SERVING, True)


def test_a_procedure_that_fails_after_its_first_row(pairs, ask):
    server = pairs(Mariadb)[0]
    server.ask(
        "CREATE OR REPLACE PROCEDURE shop.sick() BEGIN SELECT 1; SIGNAL SQLSTATE '45000'; END"
    )
    assert outcome(ask(server, query="CALL shop.sick()")) == ("critical", "status")


def test_a_postgres_primary_that_has_lost_its_synchronous_standby(servers, ask):
    (server := Postgres(servers).start()).ask("ALTER SYSTEM SET synchronous_standby_names = '*'")
    server.ask("SELECT pg_reload_conf()")
    assert is_told(ask, server, NOT_SERVING, "synchronous standby", role="primary")


def test_a_postgres_primary_that_refuses_writes(pairs, ask):
    server, setting = pairs(Postgres)[0], "default_transaction_read_only"
    for scope, expected in (f"ROLE {USER}", PASSES), ("DATABASE postgres", NOT_SERVING):
        with closing(server.connect()) as admin:
            admin.run(f"ALTER {scope} SET {setting} = on")
            seen = outcome(ask(server, role="primary")), outcome(ask(server))
            admin.run(f"ALTER {scope} RESET {setting}")
        assert seen == (expected, PASSES)


@pytest.mark.parametrize(
    ("setting", "words"), [("maxmemory", "maxmemory"), ("min-replicas-to-write", "no replica")]
)
def test_a_valkey_primary_that_refuses_writes(servers, ask, setting, words):
    server = Valkey(servers).start(f"--{setting}", 1)
    assert server.ask("SET key 1").startswith("-")
    assert is_told(ask, server, NOT_SERVING, words, role="primary")
    assert outcome(ask(server)) == PASSES


def test_postgres_is_quoted_when_it_ends_a_session(pairs, ask):
    verdict = ask(pairs(Postgres)[0], query="SELECT pg_terminate_backend(pg_backend_pid())")
    assert (outcome(verdict), "administrator command" in verdict.output) == (NOT_SERVING, True)


def test_a_mysql_that_is_starting(pairs, ask):
    (server := pairs(Mysql)[1]).ask("SHUTDOWN")
    server.wait()
    server.serve("--server-id=2", "--read-only", wait=False)
    seen = []
    server.wait_until(lambda: seen.append(outcome(ask(server))) or seen[-1] == PASSES)
    assert {*seen} == {("critical", "refused"), PASSES}


@each_sql_kind
@pytest.mark.parametrize(
    ("query", "expect", "reason", "words"),
    [
        ("SELECT 1.50, 2", "1.50", "ok", "gave '1.50'"),
        ("SELECT 2 > 1", "true", "ok", "gave"),
        ("SELECT '100% é'", "other", "body", "expected 'other', and the query gave '100% é'"),
        ("SELECT NULL", "1", "body", "gave 'NULL'"),
        ("SELECT n FROM jobs", None, "ok", "no rows"),
        ("SELECT n FROM jobs", "1", "body", "no rows"),
        ("INSERT INTO jobs VALUES (1)", None, "status", "only transaction"),
        ("COMMIT; INSERT INTO jobs VALUES (1)", None, "status", "the query failed"),
        ("CREATE TEMPORARY TABLE more (n int)", None, "status", "only transaction"),
        ("SELECT repeat('x', 100000)", None, "protocol", "longer than 64 KiB"),
        (f"SELECT '{PASSWORD}'", None, "ok", "gave '(the password)'"),
    ],
)
def test_queries(pairs, ask, kind, query, expect, reason, words):
    database = None if kind is Postgres else "shop"
    verdict = ask(pairs(kind)[0], database=database, query=query, expect=expect)
    assert (verdict.reason, words in verdict.output.lower() or words in verdict.output) == (
        reason,
        True,
    )


def test_a_slow_query_is_not_left_running(pairs, ask):
    server = pairs(Postgres)[0]
    assert outcome(ask(server, query="SELECT pg_sleep(600)", timeout=1)) == ("critical", "timeout")
    sessions = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pulsemap'"
    eventually(lambda: server.ask(sessions), [[0]], 10)


def test_sessions_end_cleanly(pairs, ask):
    def aborted():
        time.sleep(0.3)  # A server counts a session after it has ended.
        return (
            pairs(Mysql)[0].ask("SHOW GLOBAL STATUS LIKE 'Aborted_c%'"),
            pairs(Postgres)[0].ask("SELECT sum(sessions_abandoned) FROM pg_stat_database"),
        )

    before = aborted()
    pairs(Mysql)[0].ask("FLUSH PRIVILEGES")  # The first login then cannot use the server's cache.
    for server in (pairs(Mysql)[0], pairs(Postgres)[0]):
        checks = [{}, {"role": "replica"}, {"query": "SELECT 1"}, {"query": "nonsense"}] * 5
        assert [ask(server, **each).reason for each in checks] == ["ok", "role", "ok", "status"] * 5
    assert aborted() == before
    assert outcome(probe(pairs(Mysql)[0].port, tcp={})) == PASSES
    assert aborted() != before, "a bare TCP check does count"
