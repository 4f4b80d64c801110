"""MySQL, MariaDB and Galera, through PyMySQL."""

import math
from contextlib import suppress
from typing import Any, cast

from pymysql import Connection, MySQLError

from pulsemap.model.definitions.database import Role, SqlCheck
from pulsemap.model.health import Reason, critical, prober_error
from pulsemap.probes.blocking import Socket
from pulsemap.probes.database import Login, in_sessions, refused_login, refused_work, refused_writes
from pulsemap.probes.failure import Failure
from pulsemap.probes.sql import Cause, Client, ServerError

_CODES = {
    # The account's password, plugin, limits, database, host, first statement or lack of TLS.
    Cause.LOGIN: (
        *(1044, 1045, 1049, 1129, 1130, 1184, 1203, 1226, 1251, 1275, 1524, 1698, 1820, 1862),
        *(3118, 3159, 3955, 4150, 4151),
    ),
    Cause.RIGHTS: (1142, 1143, 1227, 1370),
    Cause.FULL: (1040, 1135),
    Cause.TIMEOUT: (1969, 3024),
    # Among them Galera's "not yet prepared", and a proxy's word that it has no server.
    Cause.SERVER: (1021, 1037, 1041, 1047, 1053, 1927, 2003, 3032, 3168, 9001, 9002),
}
_CAUSES = {code: cause for cause, codes in _CODES.items() for code in codes}
_NO_TLS, _NO_PLUGIN = 2026, 2059
_OF_THE_CLIENT = (2006, 2013, 2014, 2027)

Row = dict[str, str]


class _Connection(Connection):
    server_version: str
    _at_header = False

    def _create_ssl_ctx(self, sslp: Any) -> Any:
        return sslp  # It is the Socket, which starts TLS with the check's settings.

    def _process_auth(self, plugin: bytes, *arguments: Any) -> Any:
        self._auth_plugin_name = plugin.decode(errors="replace")
        return super()._process_auth(plugin, *arguments)  # type: ignore[misc]

    def _request_authentication(self) -> None:
        try:
            super()._request_authentication()  # type: ignore[misc]
        except MySQLError as error:
            if error.args[0] != _NO_PLUGIN:
                raise
            cause = f"the account uses the plugin {self._auth_plugin_name}, which pulsemap lacks"
            raise Failure(refused_login(cause)) from None
        except ValueError:  # From RSA, which takes about 200 bytes.
            if not self._auth_plugin_name.endswith(("sha256_password", "sha2_password")):
                raise
            cause = f"without TLS, the password is too long for {self._auth_plugin_name}"
            raise Failure(refused_login(cause)) from None

    def _read_packet(self, *arguments: Any) -> Any:
        self._at_header = True
        return super()._read_packet(*arguments)  # type: ignore[no-untyped-call]

    def _read_bytes(self, size: int) -> bytes:
        """A server that ends a session numbers its last words 0, and PyMySQL would drop them."""
        data: bytes = super()._read_bytes(size)  # type: ignore[misc]
        if self._at_header and data[3] == 0:
            self._next_seq_id = 0
        self._at_header = False
        return data


class _Mysql(Client):
    TITLE = "MySQL"

    def __init__(self, check: SqlCheck, socket: Socket, login: Login) -> None:
        settings: Any = {"ssl": socket} if check.uses_tls else {"ssl_disabled": True}
        self._connection: Any = _Connection(
            user=login.user,
            password=login.password.encode(),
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
            raise _server_error(error) from None
        self._is_mariadb = "MariaDB" in self._connection.server_version

    def require_readiness(self) -> None:
        """A Galera node outside its cluster answers whatever names no table."""
        settings = self._settings("VARIABLES", "wsrep_on", "wsrep_reject_queries")
        if settings.get("wsrep_on") != "ON":
            return
        settings |= self._settings("STATUS", "wsrep_ready")
        for name, usual in ("wsrep_reject_queries", "NONE"), ("wsrep_ready", "ON"):
            if (value := settings.get(name, usual)) != usual:
                raise Failure(refused_work(f"Galera refuses queries: {name} is {value}"))

    def ping(self) -> None:
        self._ask("SELECT 1")

    def role(self) -> Role:
        (flags,) = self._ask("SELECT @@global.read_only, @@global.innodb_read_only")
        return "primary" if {*flags.values()} <= {"0", "OFF"} else "replica"

    def require_writes(self) -> None:
        for name, value in self._settings(
            "VARIABLES", "transaction_read_only", "tx_read_only"
        ).items():
            if value == "ON":
                raise Failure(refused_writes(f"{name} is ON"))

    def lag(self, role: Role, patience: float) -> float | None:
        channels = self._channels()
        if role == "replica" and not channels:
            others = self._settings(
                "VARIABLES", "innodb_read_only", "wsrep_on", "group_replication_group_name"
            )
            if {*others.values()} - {"OFF", ""}:  # Aurora, Galera or Group Replication.
                raise Failure(prober_error("it replicates in a way that reports no lag"))
            raise Failure(refused_work("it is a replica, and has no source"))
        for each in channels:
            threads = each["replica_io_running"], each["replica_sql_running"]
            # A server that takes writes may have been promoted, unless it still receives a log.
            is_following = role == "replica" or (threads[0] == "Yes" and each["last_sql_error"])
            if is_following and threads != ("Yes", "Yes"):
                why = each["last_io_error"] or each["last_sql_error"] or "replication is stopped"
                raise Failure(refused_work(f"it is a replica, and has lost its source: {why}"))
        lags = (each["seconds_behind_source"] for each in channels)
        return max((float(each) for each in lags if each != "NULL"), default=None)

    def first_value(self, query: str, limit: float) -> str | None:
        if self._is_mariadb:
            self._try(f"SET SESSION max_statement_time = {limit}")
        else:
            self._try(f"SET SESSION max_execution_time = {math.ceil(limit * 1000)}")
        self._ask("SET SESSION TRANSACTION READ ONLY")  # Per session: DDL ends a transaction.
        return next((value for row in self._ask(query)[:1] for value in row.values()), None)

    def close(self) -> None:
        with suppress(MySQLError):
            self._connection.close()

    def _channels(self) -> list[Row]:
        """Returns the state of each source, in the words of MySQL 8.0.22 and later."""
        # Only the first lists all of MariaDB's sources. MySQL before 8.0.22 knows neither.
        newest = "SHOW ALL SLAVES STATUS" if self._is_mariadb else "SHOW REPLICA STATUS"
        try:
            rows = self._ask(newest)
        except ServerError as error:
            if error.cause is not Cause.STATEMENT:
                raise
            rows = self._ask("SHOW SLAVE STATUS")
        return [
            {k.replace("slave", "replica").replace("master", "source"): v for k, v in row.items()}
            for row in rows
        ]

    def _settings(self, sort: str, *names: str) -> Row:
        quoted = ", ".join(f"'{each}'" for each in names)
        rows = self._try(f"SHOW GLOBAL {sort} WHERE Variable_name IN ({quoted})")
        return {row.get("variable_name", "").lower(): row.get("value", "") for row in rows}

    def _try(self, sql: str) -> list[Row]:
        """Asks what a proxy need not understand, and an account need not be allowed."""
        try:
            return self._ask(sql)
        except ServerError as error:
            # ProxySQL's console gives the code of a refused login to whatever it does not know.
            if error.cause in (Cause.STATEMENT, Cause.RIGHTS, Cause.LOGIN):
                return []
            raise

    def _ask(self, sql: str) -> list[Row]:
        """Returns the rows by their columns' names. Of two with one name, the first counts."""
        cursor = self._connection.cursor()
        try:
            cursor.execute(sql)
            names, rows = [each[0].lower() for each in cursor.description or ()], cursor.fetchall()
            cursor.close()  # It reads a procedure's later results, which may be an error.
        except MySQLError as error:
            raise _server_error(error) from None
        return [{name: _text(row[names.index(name)]) for name in names} for row in rows]


def _text(value: bytes | None) -> str:
    return "NULL" if value is None else value.decode(errors="replace")


def _server_error(error: MySQLError) -> Exception:
    """Returns an error of PyMySQL's own as it is."""
    code, words = error.args if error.args[1:] else (None, "")
    if code == _NO_TLS:
        return Failure(critical(Reason.TLS, "the server does not offer TLS"))
    if not isinstance(code, int) or code in _OF_THE_CLIENT:
        return error
    is_denial = words.startswith("Access denied") and code not in _CAUSES
    return ServerError(Cause.LOGIN if is_denial else _CAUSES.get(code, Cause.STATEMENT), words)


probe_all = in_sessions(_Mysql.TITLE, _Mysql.session)
