"""Postgres, through pg8000."""

import math
import re
import struct
from collections import defaultdict
from typing import Any

from pg8000.core import CoreConnection
from pg8000.exceptions import DatabaseError

from pulsemap.model.definitions.database import Role, SqlCheck
from pulsemap.model.health import Reason, Verdict, critical
from pulsemap.probes.blocking import Socket
from pulsemap.probes.database import in_sessions, refused_login
from pulsemap.probes.failure import Failure
from pulsemap.probes.sql import Client

_SSL_REQUEST = struct.pack("!ii", 8, 80877103)
_OK, _CLEAR, _MD5, _SASL, _SASL_CONTINUE, _SASL_FINAL = 0, 3, 5, 10, 11, 12
# The server chooses how often the password is hashed. Hashing blocks the loop, so it is limited.
_ITERATIONS = range(4096, 100_001)
_NO_SUCH_DATABASE, _NO_PRIVILEGE, _TOO_MANY, _CANCELLED = "3D000", "42501", "53300", "57014"


class _Connection(CoreConnection):  # type: ignore[misc]
    def handle_AUTHENTICATION_REQUEST(self, data: bytes, context: Any) -> None:  # noqa: N802
        method, iterations = int.from_bytes(data[:4]), re.findall(rb",i=(\d+)", data)
        if method not in (_OK, _CLEAR, _MD5, _SASL, _SASL_CONTINUE, _SASL_FINAL):
            raise Failure(refused_login("the server asks for something other than a password"))
        if method != _OK and not self.password:
            raise Failure(refused_login("the server asks for a password, and the check has none"))
        if method == _SASL_CONTINUE and any(int(each) not in _ITERATIONS for each in iterations):
            raise Failure(refused_login("scram_iterations is not from 4,096 to 100,000"))
        super().handle_AUTHENTICATION_REQUEST(data, context)


class _Postgres(Client):
    TITLE = "Postgres"

    def __init__(self, check: SqlCheck, socket: Socket, password: str) -> None:
        if check.uses_tls:
            socket.sendall(_SSL_REQUEST)
            if socket.read(1) != b"S":
                raise Failure(critical(Reason.TLS, "the server does not offer TLS"))
            socket.wrap_socket()
        try:
            self._connection = _Connection(
                check.user,
                database=check.database or "postgres",
                password=password,
                application_name="pulsemap",
                startup_params={"client_encoding": "UTF8"},
                sock=socket,
                ssl_context=False,
            )
        except DatabaseError as error:
            raise Failure(_at_login(error.args[0]["C"], error.args[0]["M"])) from None
        # Values stay as the server wrote them.
        self._connection.pg_types = defaultdict(lambda: str)

    def role(self) -> Role:
        return "primary" if self._ask("SELECT pg_is_in_recovery()") == "f" else "replica"

    def first_value(self, query: str, limit: float) -> str | None:
        self._ask(f"BEGIN READ ONLY; SET LOCAL statement_timeout = {math.ceil(limit * 1000)}")
        # The extended protocol takes one statement, so the query cannot end the transaction.
        value = self._ask(query, extended=True)
        self._ask("ROLLBACK")
        return value

    def close(self) -> None:
        self._connection.close()

    def _ask(self, sql: str, extended: bool = False) -> str | None:
        connection = self._connection
        try:
            rows = (connection.execute_unnamed if extended else connection.execute_simple)(sql).rows
        except DatabaseError as error:
            reason = Reason.TIMEOUT if error.args[0]["C"] == _CANCELLED else Reason.STATUS
            raise Failure(critical(reason, f"the query failed: {error.args[0]['M']}")) from None
        if not (rows and rows[0]):
            return None
        return "NULL" if rows[0][0] is None else str(rows[0][0])


def _at_login(code: str, message: str) -> Verdict:
    # SQLSTATE class 28 is a refused login. PgBouncer has one code for all errors, so read its text.
    is_refusal = code.startswith("28") or "authentication failed" in message
    if is_refusal or code in (_NO_SUCH_DATABASE, _NO_PRIVILEGE):
        return refused_login(message)
    return critical(Reason.REFUSED if code == _TOO_MANY else Reason.NOT_SERVING, message)


probe_all = in_sessions(_Postgres.TITLE, _Postgres.session)
