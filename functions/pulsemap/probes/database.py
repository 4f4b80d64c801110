"""What the probes of Redis, Postgres and MySQL share: the session, the login and the role."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from pulsemap.model.definitions.database import DatabaseCheck, Role
from pulsemap.model.fields import join_address
from pulsemap.model.health import REFUSED_LOGIN, Reason, Verdict, critical, prober_error
from pulsemap.model.kinds.checks import HealthCheck
from pulsemap.model.secret import Secret
from pulsemap.model.target import Target
from pulsemap.probes.dial import Dial
from pulsemap.probes.echoes import without
from pulsemap.probes.engine import Engine, ProbeAll, fetch_secrets
from pulsemap.probes.failure import Failure
from pulsemap.probes.tls import SecretValues
from pulsemap.probes.wire import Wire


@dataclass(frozen=True, repr=False)
class Login:
    user: str
    password: str


# Talks to the server. Its arguments are the check, the wire, the login and the time limit.
Session = Callable[[Any, Wire, Login, float], Awaitable[Verdict]]


def in_sessions(title: str, session: Session, *, tls_comes_first: bool = False) -> ProbeAll:
    async def probe(check: DatabaseCheck, target: Target, dial: Dial) -> Verdict:
        host, port = check.destination(target)
        dial.doing = f"{title} {join_address(host, port)}"
        login = Login(*(_text(each, dial.secrets) for each in (check.account, check.password)))
        wire = Wire(dial, host, port)
        await wire.open(check.tls if check.uses_tls and tls_comes_first else None)
        try:
            verdict = await session(check, wire, login, dial.time_limit)
        except Failure as failure:
            verdict = failure.verdict
        # A gap in words that never vary would give away a part of the password.
        if verdict.reason not in (Reason.OK, Reason.ROLE) or getattr(check, "query", None):
            output = without(login.password, verdict.output, "(the password)")
            user = login.user if isinstance(check.account, Secret) else ""
            verdict = replace(verdict, output=without(user, output, "(the user)"))
        await wire.finish(verdict)
        return verdict

    async def probe_all(
        engine: Engine, check: HealthCheck, targets: Sequence[Target]
    ) -> list[Verdict]:
        """After a refused login it fetches the secrets again, as they may have been rotated."""
        definition = cast("DatabaseCheck", check.definition)
        used = await fetch_secrets(definition, engine.account)
        verdicts = await engine.dial_each(check, targets, probe, fetch_secrets)
        refused = [index for index, each in enumerate(verdicts) if _is_refused_login(each)]
        if refused and await _have_changed(used.secrets, definition, engine):
            again = [targets[index] for index in refused]
            second = await engine.dial_each(check, again, probe, fetch_secrets)
            for index, verdict in zip(refused, second, strict=True):
                verdicts[index] = verdict
        return verdicts

    return probe_all


async def _have_changed(used: SecretValues, definition: DatabaseCheck, engine: Engine) -> bool:
    engine.account.forget(used)
    try:
        return (await fetch_secrets(definition, engine.account)).secrets != used
    except Failure:  # The other targets' verdicts stand.
        return False


def _text(given: str | Secret | None, secrets: SecretValues) -> str:
    if not isinstance(given, Secret):
        return given or ""
    text = secrets[given.secret_ref].strip("\r\n")
    # A NUL would end the text early, and begin another field of the login.
    if any(each == "\0" or "\ud800" <= each <= "\udfff" for each in text):
        cause = "holds a NUL or half of a character, which no login can carry"
        raise Failure(prober_error(f"the secret {given.secret_ref.name} {cause}"))
    return text


def refused_login(why: str) -> Verdict:
    """A refused login is a prober error, so that rotating a password takes no database out."""
    return prober_error(f"{REFUSED_LOGIN}: {why}")


def _is_refused_login(verdict: Verdict) -> bool:
    return verdict.reason is Reason.PROBER_ERROR and REFUSED_LOGIN in verdict.output


def refused_work(why: str) -> Verdict:
    return critical(Reason.NOT_SERVING, why)


def refused_writes(why: str) -> Verdict:
    return refused_work(f"it is a primary that refuses writes: {why}")


def require_role(check: DatabaseCheck, role: Role) -> None:
    if check.role not in (None, role):
        raise Failure(critical(Reason.ROLE, f"it is a {role}, expected a {check.role}"))
