"""MySQL and MariaDB, through PyMySQL."""

import math
from contextlib import suppress
from typing import Any, cast

from pymysql import Connection, MySQLError

from pulsemap.model.definitions.database import Role, SqlCheck
from pulsemap.model.health import Reason, Verdict, critical
from pulsemap.probes.blocking import Socket
from pulsemap.probes.database import in_sessions, refused_login
from pulsemap.probes.failure import Failure
from pulsemap.probes.sql import Client

# Codes that refuse the login for its account, password, limits, database, host or lack of TLS.
_REFUSALS = {1044, 1045, 1049, 1129, 1130, 1203, 1226, 1251, 1698, 1820, 1862, 2059}
_REFUSALS |= {3118, 3159, 3955, 4151}
_TOO_MANY, _NO_TLS, _TIMEOUTS = 1040, 2026, (1969, 3024)
_OF_THE_CLIENT = range(2000, 3000)


class _Connection(Connection):
    def _create_ssl_ctx(self, sslp: Any) -> Any:
        return sslp  # It is the Socket, which starts TLS with the check's settings.


class _Mysql(Client):
    TITLE = "MySQL"

    def __init__(self, check: SqlCheck, socket: Socket, password: str) -> None:
        settings: Any = {"ssl": socket} if check.uses_tls else {"ssl_disabled": True}
        self._connection: Any = _Connection(
            user=check.user,
            password=password.encode(),
            database=check.database,
            program_name="pulsemap",
            conv={},  # Values stay as the server wrote them.
            use_unicode=False,
            autocommit=None,
            defer_connect=True,
            **settings,
        )
        try:
            self._connection.connect(cast("Any", socket))
        except MySQLError as error:
            raise Failure(_at_login(*_of_the_server(error))) from None

    def role(self) -> Role:
        (flags,) = self._ask("SELECT @@global.read_only, @@global.innodb_read_only")
        return "primary" if {*flags} <= {b"0", b"OFF"} else "replica"

    def first_value(self, query: str, limit: float) -> str | None:
        if "MariaDB" in self._connection.server_version:
            self._ask(f"SET SESSION max_statement_time = {limit}")
        else:
            self._ask(f"SET SESSION max_execution_time = {math.ceil(limit * 1000)}")
        self._ask("SET SESSION TRANSACTION READ ONLY")  # Per session: DDL ends a transaction.
        if not (rows := self._ask(query)):
            return None
        return "NULL" if rows[0][0] is None else str(rows[0][0].decode(errors="replace"))

    def close(self) -> None:
        with suppress(MySQLError):
            self._connection.close()

    def _ask(self, sql: str) -> Any:
        cursor = self._connection.cursor()
        try:
            cursor.execute(sql)
        except MySQLError as error:
            code, message = _of_the_server(error)
            reason = Reason.TIMEOUT if code in _TIMEOUTS else Reason.STATUS
            raise Failure(critical(reason, f"the query failed: {message}")) from None
        return cursor.fetchall()


def _of_the_server(error: MySQLError) -> tuple[int, str]:
    """Returns the code and message of a server's error. Re-raises an error of PyMySQL's own."""
    code, message = error.args if error.args[1:] else (_OF_THE_CLIENT[0], "")
    if code in _OF_THE_CLIENT and code not in (_NO_TLS, *_REFUSALS):
        raise error
    return code, message


def _at_login(code: int, message: str) -> Verdict:
    if code in _REFUSALS:
        return refused_login(message)
    if code == _NO_TLS:
        return critical(Reason.TLS, "the server does not offer TLS")
    return critical(Reason.REFUSED if code == _TOO_MANY else Reason.NOT_SERVING, message)


probe_all = in_sessions(_Mysql.TITLE, _Mysql.session)
