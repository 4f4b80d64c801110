"""What the probes of Redis, Postgres and MySQL share: the session, the password and the role."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from pulsemap.model.definitions.database import DatabaseCheck, Role
from pulsemap.model.fields import join_address
from pulsemap.model.health import Reason, Verdict, critical, prober_error
from pulsemap.model.target import Target
from pulsemap.probes.dial import Dial
from pulsemap.probes.echoes import without
from pulsemap.probes.engine import ProbeAll, dialling
from pulsemap.probes.failure import Failure
from pulsemap.probes.wire import Wire

# Talks to the server. Its arguments are the check, the wire, the password and the time limit.
Session = Callable[[Any, Wire, str, float], Awaitable[Verdict]]


def in_sessions(title: str, session: Session, *, tls_comes_first: bool = False) -> ProbeAll:
    async def probe(check: DatabaseCheck, target: Target, dial: Dial) -> Verdict:
        host, port = check.destination(target)
        dial.doing = f"{title} {join_address(host, port)}"
        password = dial.secrets[check.password.secret_ref].strip("\r\n") if check.password else ""
        wire = Wire(dial, host, port)
        await wire.open(check.tls if check.uses_tls and tls_comes_first else None)
        try:
            verdict = await session(check, wire, password, dial.time_limit)
        except Failure as failure:
            verdict = failure.verdict
        verdict = replace(verdict, output=without(password, verdict.output, "(the password)"))
        await wire.finish(verdict)
        return verdict

    return dialling(probe)


def refused_login(why: str) -> Verdict:
    """A refused login is a prober error, so that rotating a password takes no database out."""
    return prober_error(f"the login was refused: {why}")


def require_role(check: DatabaseCheck, role: Role) -> None:
    if check.role not in (None, role):
        raise Failure(critical(Reason.ROLE, f"it is a {role}, expected a {check.role}"))
