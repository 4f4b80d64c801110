"""A session with an SQL database: log in, see that it works, and ask what the check needs."""

from abc import ABC, abstractmethod
from contextlib import closing
from enum import Enum, auto
from typing import ClassVar

from pulsemap.model.definitions.database import Role, SqlCheck
from pulsemap.model.duration import format_duration
from pulsemap.model.health import Reason, Verdict, critical, passing, prober_error
from pulsemap.probes import blocking
from pulsemap.probes.database import Login, refused_login, refused_work, require_role
from pulsemap.probes.failure import Failure
from pulsemap.probes.wire import Wire

# Postgres writes a truth value as t or f, and MySQL as 1 or 0.
_TRUTH = {"true": ("t", "1"), "false": ("f", "0")}


class Cause(Enum):
    """What a server's error is about."""

    LOGIN = auto()  # The account, its password, its limits or its database.
    RIGHTS = auto()
    FULL = auto()
    TIMEOUT = auto()
    SERVER = auto()  # Its state, which any client would meet.
    STATEMENT = auto()  # Any other error.


class ServerError(Exception):
    def __init__(self, cause: Cause, words: str) -> None:
        self.cause, self.words = cause, words

    def verdict(self, otherwise: Verdict | None = None) -> Verdict:
        """`otherwise` is for an error that is about the statement. By default work is refused."""
        return {
            Cause.LOGIN: refused_login(self.words),
            Cause.RIGHTS: prober_error(f"the account lacks a right: {self.words}"),
            Cause.FULL: critical(Reason.REFUSED, self.words),
            Cause.TIMEOUT: critical(Reason.TIMEOUT, f"the query failed: {self.words}"),
            Cause.STATEMENT: otherwise,
        }.get(self.cause) or refused_work(self.words)


class Client(ABC):
    """Adapts one database library. Each method raises ServerError if the server returns one."""

    TITLE: ClassVar[str]

    @abstractmethod
    def __init__(self, check: SqlCheck, socket: blocking.Socket, login: Login) -> None:
        """Logs in."""

    def require_readiness(self) -> None:
        """Raises Failure if the server would answer `ping`, and refuse a client's real work."""
        return

    @abstractmethod
    def ping(self) -> None: ...

    @abstractmethod
    def role(self) -> Role: ...

    def require_writes(self) -> None:
        """Raises Failure if a primary refuses writes."""
        return

    @abstractmethod
    def lag(self, role: Role, patience: float) -> float | None:
        """Returns the seconds that the server is behind its source, or None if it follows none.

        Raises Failure if a replica has lost its source. It may watch for `patience` seconds.
        """

    @abstractmethod
    def first_value(self, query: str, limit: float) -> str | None:
        """Runs a query read-only, for at most `limit` seconds. Returns None if it has no rows."""

    @abstractmethod
    def close(self) -> None: ...

    @classmethod
    async def session(cls, check: SqlCheck, wire: Wire, login: Login, limit: float) -> Verdict:
        def examine() -> Verdict:
            with closing(cls(check, blocking.Socket(wire, check.tls), login)) as client:
                return _examine(client, check, limit)

        try:
            return await blocking.run(examine)
        except ServerError as error:
            return error.verdict()
        except Failure:
            raise
        except Exception:  # A library may raise anything about bytes that it does not expect.
            return critical(Reason.PROTOCOL, f"the reply is not {cls.TITLE}'s")


def _examine(client: Client, check: SqlCheck, limit: float) -> Verdict:
    client.require_readiness()
    found = []
    if check.role or check.max_lag:
        try:
            found.append(_examine_role(client, check, limit))
        except ServerError as error:  # A pooler or a proxy may serve well, and not know.
            return error.verdict(prober_error(f"it cannot tell its role or lag: {error.words}"))
    if check.query:
        try:
            value = client.first_value(check.query, limit)
        except ServerError as error:
            return error.verdict(critical(Reason.STATUS, f"the query failed: {error.words}"))
        found.append(gave := "the query gave " + ("no rows" if value is None else f"'{value}'"))
        expected = check.expect
        if expected is not None and value not in (expected, *_TRUTH.get(expected.lower(), ())):
            return critical(Reason.BODY, f"expected '{expected}', and {gave}")
    if not found:
        client.ping()
    return passing(", and ".join(found) or "it answers")


def _examine_role(client: Client, check: SqlCheck, limit: float) -> str:
    require_role(check, role := client.role())
    if check.role == "primary":
        client.require_writes()
    if not check.max_lag or (lag := client.lag(role, min(check.max_lag, limit / 2))) is None:
        return f"it is a {role}"
    behind = f"it is {format_duration(round(lag, 1))} behind its source"
    if lag > check.max_lag:
        raise Failure(refused_work(f"{behind}, expected at most {format_duration(check.max_lag)}"))
    return behind if lag else f"it is a {role}, and is not behind"
