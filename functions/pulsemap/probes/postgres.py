"""Postgres and PgBouncer, through pg8000."""

import math
import re
import struct
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from pg8000.core import CoreConnection
from pg8000.exceptions import DatabaseError

from pulsemap.model.definitions.database import Role, SqlCheck
from pulsemap.model.health import AFTER_LOGIN, Reason, Verdict, critical, prober_error
from pulsemap.probes.blocking import Socket
from pulsemap.probes.database import Login, in_sessions, refused_login, refused_work, refused_writes
from pulsemap.probes.failure import Failure
from pulsemap.probes.scram import MECHANISM, Scram
from pulsemap.probes.sql import Cause, Client, ServerError

_SSL_REQUEST = struct.pack("!ii", 8, 80877103)
_OK, _CLEAR, _MD5, _SASL, _SASL_CONTINUE, _SASL_FINAL = 0, 3, 5, 10, 11, 12
_OTHER_METHODS = {2: "Kerberos", 7: "GSSAPI", 9: "SSPI"}

# By SQLSTATE, or else by its class.
_CAUSES = {
    **dict.fromkeys(("28", "3D000"), Cause.LOGIN),
    "42501": Cause.RIGHTS,
    "53300": Cause.FULL,
    "57014": Cause.TIMEOUT,
    **dict.fromkeys(("08", "53", "57", "58", "XX"), Cause.SERVER),
}
# PgBouncer gives one SQLSTATE to all its errors, so only the text tells them apart.
_OF_THE_POOLER = "08P01"
_POOLER_CAUSES = {
    Cause.LOGIN: "authentication|password|no such (user|database)|login rejected|^not allowed"
    "|bouncer config error|SSL required|max_user_|role .* (does not exist|is not permitted)"
    "|pg_hba|database .* does not exist|permission denied|connections for role|startup parameter",
    Cause.FULL: "no more connections|connections exceeded",
    Cause.STATEMENT: "invalid command|admin access needed|transaction blocks",
}

# A role's own setting is left out, as a careful owner gives one to the check's account.
_WHY_NO_WRITES = """SELECT 'default_transaction_read_only is on' FROM pg_settings
WHERE name = 'default_transaction_read_only' AND setting = 'on'
AND source NOT IN ('user', 'database user', 'client')
UNION ALL SELECT 'commits wait for a synchronous standby, and there is none'
FROM pg_settings WHERE name = 'synchronous_standby_names' AND setting <> ''
AND current_setting('synchronous_commit') NOT IN ('off', 'local')
AND NOT EXISTS (SELECT 1 FROM pg_stat_replication)"""
# Where the source's log is known to end. Only a privileged role sees `latest_end_lsn`.
_END_OF_LOG = """SELECT greatest(pg_last_wal_receive_lsn(), latest_end_lsn) - '0/0'
FROM pg_stat_wal_receiver"""
_PAGE, _LONGEST_RECORD = 8192, 32768  # Bytes of the log. Longer records are rare.
_REPLAYED = """SELECT pg_last_wal_replay_lsn() - '0/0', extract(epoch FROM clock_timestamp()
- coalesce(pg_last_xact_replay_timestamp(), pg_postmaster_start_time())), pg_sleep({})"""


class _Connection(CoreConnection):  # type: ignore[misc]
    # The fields of the last error or warning. pg8000 loses them if the server then closes.
    last_words: Mapping[str, str] | None = None

    def handle_AUTHENTICATION_REQUEST(self, data: bytes, context: Any) -> None:  # noqa: N802
        method, rest = int.from_bytes(data[:4]), data[4:]
        self._sock.awaiting(AFTER_LOGIN)
        if method not in (_OK, _CLEAR, _MD5, _SASL, _SASL_CONTINUE, _SASL_FINAL):
            raise Failure(_unsupported(_OTHER_METHODS.get(method, f"method {method}")))
        if method != _OK and not self.password:
            raise Failure(refused_login("the server asks for a password, and the check has none"))
        if method == _SASL:
            if MECHANISM not in (offered := rest.rstrip(b"\0").split(b"\0")):
                raise Failure(_unsupported(offered[0].decode(errors="replace")))
            self._scram = Scram(self.password.decode())
            self._answer(MECHANISM + b"\0" + len(first := self._scram.first()).to_bytes(4) + first)
        elif method == _SASL_CONTINUE:
            self._answer(self._scram.second(rest))
        elif method == _SASL_FINAL:
            self._scram.verify(rest)
        else:
            super().handle_AUTHENTICATION_REQUEST(data, context)

    def handle_ERROR_RESPONSE(self, data: bytes, context: Any) -> None:  # noqa: N802
        super().handle_ERROR_RESPONSE(data, context)
        self.last_words = context.error.args[0]

    def handle_NOTICE_RESPONSE(self, data: bytes, context: Any) -> None:  # noqa: N802
        fields = {chr(e[0]): e[1:].decode(errors="replace") for e in data.split(b"\0") if e}
        if fields.get("C", "").startswith("57"):  # The server is shutting down, or has crashed.
            self.last_words = fields

    def _answer(self, data: bytes) -> None:
        self._send_message(b"p", data)
        self._sock.flush()


class _Postgres(Client):
    TITLE = "Postgres"

    def __init__(self, check: SqlCheck, socket: Socket, login: Login) -> None:
        if check.uses_tls:
            socket.sendall(_SSL_REQUEST)
            if socket.read(1) != b"S":
                raise Failure(critical(Reason.TLS, "the server does not offer TLS"))
            socket.wrap_socket()
        try:
            self._connection = _Connection(
                login.user,
                database=check.database or "postgres",
                password=login.password,
                application_name="pulsemap",
                startup_params={"client_encoding": "UTF8"},
                sock=socket,
                ssl_context=False,
            )
        except DatabaseError as error:
            refusal = _server_error(error.args[0])
            # If the check names no database, then no client needs the one that refuses it.
            if not check.database and error.args[0].get("R") == "CheckMyDatabase":
                refusal.cause = Cause.LOGIN
            raise refusal from None
        # Values stay as the server wrote them.
        self._connection.pg_types = defaultdict(lambda: str)
        # PgBouncer's own console knows no SQL and no transactions.
        self._is_console = "bouncer" in self._connection.parameter_statuses.get(
            "server_version", ""
        )

    def ping(self) -> None:
        self._ask("SHOW VERSION" if self._is_console else "SELECT 1")

    def role(self) -> Role:
        return "primary" if self._ask("SELECT pg_is_in_recovery()") == ["f"] else "replica"

    def require_writes(self) -> None:
        if why := self._ask(_WHY_NO_WRITES):
            raise Failure(refused_writes(why[0]))

    def lag(self, role: Role, patience: float) -> float | None:
        """After an idle spell the last commit is old, so a replica must also fail to catch up."""
        if role == "primary":
            return None
        if not (end := self._ask(_END_OF_LOG)):
            raise Failure(refused_work("it is a replica, and does not stream from its source"))
        deadline, pause = time.monotonic() + patience, 0.0
        while True:
            replayed, age, _ = self._ask(_REPLAYED.format(pause))
            # A source sends whole pages during a transaction, so the log may end in half a record.
            unfinished = _LONGEST_RECORD if int(end[0]) % _PAGE == 0 else 0
            if int(replayed) + unfinished >= int(end[0]):
                return 0
            if time.monotonic() + 2 * (pause := patience / 10) > deadline:
                return max(float(age), 0)

    def first_value(self, query: str, limit: float) -> str | None:
        if self._is_console:
            if not re.fullmatch(r"(?i)\s*show\s[^;]*;?\s*", query):
                raise ServerError(Cause.RIGHTS, "on PgBouncer's console a check may only SHOW")
            return next(iter(self._ask(query)), None)
        try:
            self._ask(f"BEGIN READ ONLY; SET LOCAL statement_timeout = {math.ceil(limit * 1000)}")
        except ServerError as error:
            cannot = prober_error(f"the query cannot be made read-only: {error.words}")
            raise Failure(error.verdict(cannot)) from None
        # The extended protocol takes one statement, so the query cannot end the transaction.
        row = self._ask(query, extended=True)
        self._ask("ROLLBACK")
        return next(iter(row), None)

    def close(self) -> None:
        self._connection.close()

    def _ask(self, sql: str, extended: bool = False) -> list[str]:
        """Returns the first row, which is empty if there is none."""
        connection = self._connection
        connection.last_words = None
        try:
            rows = (connection.execute_unnamed if extended else connection.execute_simple)(sql).rows
        except DatabaseError as error:
            raise _server_error(error.args[0]) from None
        except Failure as failure:
            if connection.last_words and failure.verdict.reason is Reason.CONNECTION:
                raise _server_error(connection.last_words) from None
            raise
        return ["NULL" if each is None else str(each) for each in rows[0]] if rows else []


def _unsupported(method: str) -> Verdict:
    return refused_login(f"the server asks for {method}, and pulsemap can only send a password")


def _server_error(fields: Mapping[str, str]) -> ServerError:
    code, words = fields.get("C", ""), fields["M"]
    cause = _CAUSES.get(code) or _CAUSES.get(code[:2], Cause.STATEMENT)
    routine = fields.get("R")  # Its name is the same in every language. PgBouncer gives none.
    if code == _OF_THE_POOLER:
        named = (each for each, text in _POOLER_CAUSES.items() if re.search(text, words))
        cause = Cause.STATEMENT if routine else next(named, cause)
    elif cause is Cause.FULL and (routine == "InitializeSessionUserId" or "for role" in words):
        cause = Cause.LOGIN
    return ServerError(cause, words)


probe_all = in_sessions(_Postgres.TITLE, _Postgres.session)
