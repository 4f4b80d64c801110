"""A session with an SQL database: log in, find the role, and run the check's query read-only."""

from abc import ABC, abstractmethod
from contextlib import closing
from typing import ClassVar

from pulsemap.model.definitions.database import Role, SqlCheck
from pulsemap.model.health import Reason, Verdict, critical, passing
from pulsemap.probes import blocking
from pulsemap.probes.database import require_role
from pulsemap.probes.failure import Failure
from pulsemap.probes.wire import Wire

# Postgres writes a truth value as t or f, and MySQL as 1 or 0.
_TRUTH = {"true": ("t", "1"), "false": ("f", "0")}


class Client(ABC):
    """Adapts one database library. Each method raises Failure if the server returns an error."""

    TITLE: ClassVar[str]

    @abstractmethod
    def __init__(self, check: SqlCheck, socket: blocking.Socket, password: str) -> None:
        """Logs in."""

    @abstractmethod
    def role(self) -> Role: ...

    @abstractmethod
    def first_value(self, query: str, limit: float) -> str | None:
        """Runs a query read-only, for at most `limit` seconds. Returns None if it has no rows."""

    @abstractmethod
    def close(self) -> None: ...

    @classmethod
    async def session(cls, check: SqlCheck, wire: Wire, password: str, limit: float) -> Verdict:
        def examine() -> Verdict:
            with closing(cls(check, blocking.Socket(wire, check.tls), password)) as client:
                require_role(check, role := client.role())
                if check.query is None:
                    return passing(f"it is a {role}")
                return _judge(client.first_value(check.query, limit), check.expect, role)

        try:
            return await blocking.run(examine)
        except Failure:
            raise
        except Exception:  # A library may raise anything about bytes that it does not expect.
            return critical(Reason.PROTOCOL, f"the reply is not {cls.TITLE}'s")


def _judge(value: str | None, expected: str | None, role: Role) -> Verdict:
    gave = "no rows" if value is None else f"'{value}'"
    if expected is None or value in (expected, *_TRUTH.get(expected.lower(), ())):
        return passing(f"it is a {role}, and the query gave {gave}")
    return critical(Reason.BODY, f"expected '{expected}', and the query gave {gave}")
