"""Redis and Valkey, their Sentinels and Clusters, and the proxies that speak their protocol."""

import re

from pulsemap.model.definitions.database import RedisCheck, Role
from pulsemap.model.health import Reason, Verdict, critical, passing, prober_error
from pulsemap.probes.database import (
    Login,
    in_sessions,
    refused_login,
    refused_work,
    refused_writes,
    require_role,
)
from pulsemap.probes.failure import Failure
from pulsemap.probes.wire import Wire

_NOT_REDIS = critical(Reason.PROTOCOL, "the reply is not Redis's")
_ROLES: dict[str, Role] = {"master": "primary", "slave": "replica"}
_STATES = ("BUSY", "CLUSTERDOWN", "LOADING", "MASTERDOWN", "MISCONF", "OOM", "TRYAGAIN")

Info = dict[str, str]


async def _session(check: RedisCheck, wire: Wire, login: Login, limit: float) -> Verdict:
    try:
        if login.password or login.user:
            await _ask(wire, "AUTH", *filter(None, [login.user]), login.password)
        if check.role:  # First, as a replica must be known for one even while it refuses work.
            info = _parsed(await _ask(wire, "INFO"))
            _require_role(check, info)
        await _ask(wire, "PING")  # Unlike INFO, it is refused while the data is being loaded.
        if not check.role:
            info = await _try(wire, "INFO")
        role = _ROLES.get(info.get("role", ""))
        if role == "replica" and info.get("master_link_status") != "up":
            return refused_work("it is a replica, and its link is down")
        cluster = await _try(wire, "CLUSTER", "INFO") if info.get("cluster_enabled") == "1" else {}
        if (state := cluster.get("cluster_state", "ok")) != "ok":
            return refused_work(f"its cluster is down: cluster_state is {state}")
        if check.role == "primary" and (why := _why_no_writes(info)):
            return refused_writes(why)
        return passing(f"it is a {role}" if role else "it answers")
    finally:
        _send(wire, "QUIT")


def _require_role(check: RedisCheck, info: Info) -> None:
    if role := _ROLES.get(info.get("role", "")):
        require_role(check, role)
    elif "sentinel_masters" in info:
        raise Failure(critical(Reason.ROLE, f"it is a Sentinel, expected a {check.role}"))
    else:
        raise Failure(prober_error("it cannot tell its role: INFO has none"))


def _why_no_writes(info: Info) -> str | None:
    if info.get("min_slaves_good_slaves") == "0":  # It is there only with min-replicas-to-write.
        return "it has no replica, and min-replicas-to-write is set"
    if info.get("paused_actions") == "write":
        return "its clients are paused"
    most, used = _number(info, "maxmemory"), _number(info, "used_memory")
    policy = info.get("maxmemory_policy", "")
    may_expire = any(re.search("expires=[1-9]", info[key]) for key in info if key.startswith("db"))
    evicts = policy.startswith("allkeys") or (policy.startswith("volatile") and may_expire)
    is_full = 0 < most < used - _number(info, "mem_not_counted_for_evict")
    return "it has reached maxmemory, and can evict nothing" if is_full and not evicts else None


def _number(info: Info, key: str) -> int:
    return int(text) if re.fullmatch("[0-9]{1,20}", text := info.get(key, "")) else 0


def _parsed(text: str) -> Info:
    return {key: value for key, _, value in (each.partition(":") for each in text.splitlines())}


async def _try(wire: Wire, *words: str) -> Info:
    """Asks what an account need not be allowed. A proxy may refuse it, or even hang up."""
    try:
        return _parsed(await _ask(wire, *words))
    except Failure as failure:
        if failure.verdict.output.startswith(_STATES):
            raise
        return {}


def _send(wire: Wire, *words: str) -> None:
    parts = (b"$%d\r\n%b\r\n" % (len(each), each) for each in map(str.encode, words))
    wire.write(b"*%d\r\n%b" % (len(words), b"".join(parts)))


async def _ask(wire: Wire, *words: str) -> str:
    _send(wire, *words)
    line = await wire.line()
    kind, text = line[:1], line[1:].decode(errors="replace")
    if kind == b"$" and line[1:].isdigit() and len(line) < 10:
        return (await wire.read(int(text) + 2)).decode(errors="replace")
    if kind == b"+":
        return text
    raise Failure(_refusal(words[0], text) if kind == b"-" else _NOT_REDIS)


def _refusal(command: str, error: str) -> Verdict:
    is_unknown = "unknown command" in error or "unsupported command" in error
    if error.startswith("ERR max number of clients"):
        return critical(Reason.REFUSED, error)
    if error.startswith(_STATES):
        return refused_work(error)
    if command == "AUTH":  # The error for an unknown command quotes the start of the password.
        return refused_login("the server does not know AUTH" if is_unknown else error)
    if error.startswith(("NOAUTH", "WRONGPASS", "DENIED")):
        return refused_login(error)
    if error.startswith("NOPERM") or is_unknown:
        return prober_error(f"{command} is not allowed: {error}")
    return refused_work(error)


probe_all = in_sessions("Redis", _session, tls_comes_first=True)
