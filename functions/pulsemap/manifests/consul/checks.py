"""Converts one Consul check to a pulsemap check, and lists all that changed."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from pydantic import ValidationError

from pulsemap.manifests.consul.envelopes import NO_COUNTERPART, PING, TYPES, Check
from pulsemap.manifests.consul.values import at_the_workload, host_in, is_zero, tls_name
from pulsemap.manifests.located import Map, copied, is_true, listed
from pulsemap.model.base import Invalid, fold
from pulsemap.model.duration import format_duration, parse_duration
from pulsemap.model.explain import dotted, explain
from pulsemap.model.kinds.checks import LONGEST_TIMEOUT, HealthCheck
from pulsemap.model.target import Target

# Matches the name of a header, parameter or label that probably holds a credential.
SENSITIVE = (
    r"auth(?!or\b)|cookie|credential|(api|access|private|\b|_)key\b"
    r"|jwt|passw|pwd|secret|\bsig\b|signature|token"
)
# Matches the keys that only name or describe a check, and the keys that the catalog adds.
_INERT = re.compile(
    r"(check)?id|name|notes|token|service\w*|node|type|output|\w+index|exposedport|namespace"
    r"|partition|peername|outputmaxsize|definition"
)
# A listing has no definition for an agent's check. These find the target in the check's output.
_OUTPUTS = {
    "http": r"HTTP (?P<method>[A-Z]+) (?P<target>https?://\S+): "
    r'|\w+ "?(?P<failed>https?://[^\s"]+)"?: ',
    "tcp": r"TCP connect (?P<target>\S+): |dial tcp (?P<failed>\S+): ",
    "grpc": r"gRPC check (?P<target>\S+): ",
}


class LeftOut(Exception):
    """The check cannot be converted. The message says why."""


@dataclass(frozen=True)
class Credential:
    """A header's secret value, until `with_secrets` puts a reference there. It is never printed."""

    value: str = field(repr=False)


class Conversion:
    def __init__(self, check: Check, address: str, port: str, of_node: bool) -> None:
        self._check, self._address, self._port, self._of_node = check, address, port, of_node
        self.changes: list[str] = []
        self.host = ""  # The host that the check dials, if that is not its owner's address.
        self._fields = Map(check.fields.line)
        for key, value in (*check.fields.items(), *check.fields.child("definition").items()):
            if value not in ("", [], {}) and (fold(key) == "body" or not is_zero(str(value))):
                self._fields.put(re.sub("(?i)_?duration$", "", key), copied(value))

    def run(self) -> dict[str, Any]:
        """Returns the converted check, without a name, or raises LeftOut."""
        type_ = self._type()
        try:
            check = {"ttl": self._duration("ttl", 1)} if type_ == "ttl" else self._probe(type_)
            if self._of_node and self._fields.take("deregisterCriticalServiceAfter"):
                self.changes.append("only workloads are reaped")
            elif reap := self._duration("deregisterCriticalServiceAfter", 60):
                check["deregisterCriticalAfter"] = reap
            _validate(check, self._port)
        except Invalid as error:
            raise LeftOut(str(error)) from None
        self._fields.take("status")
        if (status := self._check.first_status) and not self._check.agent.registered:
            self.changes.append(f"it starts as pending, not as {status}")
        unused = (key for key, value in self._fields.items() if value != "false")
        if ignored := [key for key in unused if not _INERT.fullmatch(fold(key))]:
            self.changes.append(f"{', '.join(ignored)} has no counterpart")
        return check

    def _type(self) -> str:
        fields = self._fields
        if self._check.of_proxy:
            raise LeftOut("it checks the sidecar proxy, not the service")
        if self._check.title == "serfHealth":
            raise LeftOut("it checks the Consul agent, and there is none")
        if self._check.title == PING:
            hint = "Add a tcp check instead"
            raise LeftOut(f"consul-esm's ping (external-probe) has no counterpart. {hint}")
        for key, what in NO_COUNTERPART.items():
            if fields.spelling(key):
                raise LeftOut(f"{what} has no counterpart. Push its result to a ttl check")
        types = [each for each in TYPES if fields.spelling(each)] or self._type_from_output()
        if len(types) != 1:
            listed_as = f"the listing does not say how this {fields.text('type')} check is defined"
            unknown = listed_as if fields.text("type") else "it has no definition"
            raise LeftOut(f"it is both {' and '.join(types)}" if types else unknown)
        return types[0]

    def _type_from_output(self) -> list[str]:
        for type_, pattern in _OUTPUTS.items():
            match = re.match(pattern, self._fields.text("output"))
            if match and self._fields.text("type") in ("", type_):
                found = match.groupdict()
                self._fields.put(type_, found["target"] or found["failed"])
                if found.get("method"):
                    self._fields.put("method", found["method"])
                unseen = "headers or TLS settings, nor a body, thresholds or reaping"
                self.changes.append(f"read from its last output, which shows no {unseen}")
                return [type_]
        return []

    def _probe(self, type_: str) -> dict[str, Any]:
        target = self._fields.take(type_)
        if not isinstance(target, str):
            raise LeftOut(f"{type_} is not text")
        if type_ == "osService":
            definition: dict[str, Any] = {"address": target}
            self.changes.append("it is asked through SSM, so give its workload an instanceId")
        elif type_ == "http":
            target, user = _without_user(target)
            definition = self._http(target, user)
        else:
            named = type_ != "grpc" or is_true(self._fields.find("grpcUseTls"))
            definition = {"address": self._aim(target, "" if named else ":authority")}
        if tls := self._tls(type_, target):
            definition["tls"] = tls

        interval = self._duration("interval", 60 if type_ == "osService" else 1)
        if interval is None:
            interval = "1m" if type_ == "osService" else "30s"
            self.changes.append(f"it has no interval, and gets {interval}")
        timeout = self._duration("timeout", 0, LONGEST_TIMEOUT) or "10s"
        if parse_duration(timeout) > parse_duration(interval):
            self.changes.append(f"its timeout of {timeout} slows it down from every {interval}")
        check = {type_: definition, "interval": interval, "timeout": timeout}
        counts = {
            "successBeforePassing": self._count("successBeforePassing") or 1,
            "failuresBeforeWarning": self._count("failuresBeforeWarning"),
            "failuresBeforeCritical": self._count("failuresBeforeCritical") or 1,
        }
        return check | {key: count for key, count in counts.items() if count}

    def _aim(self, target: str, header: str) -> str:
        """Points a target at its owner. `header` names the header that carries the host."""
        host, aimed = host_in(target), at_the_workload(target, self._address, self._port)
        if aimed == target:
            self.host = host or ""
        elif host is not None and host.strip("[]") != self._address:
            whose = "node" if self._of_node else "workload"
            also = f", also in the {header} header" if header else ""
            self.changes.append(f"{host or 'its host'} becomes the {whose}'s address{also}")
        return aimed

    def _http(self, url: str, user: str | None) -> dict[str, Any]:
        fields = self._fields
        body = fields.take("body")
        for where, text in (("query", url.partition("?")[2]), ("body", str(body or ""))):
            if re.search(rf"(?i)({SENSITIVE})\w*[\"']?\s*[=:]", text):
                raise LeftOut(f"its {where} may hold a credential, and only a header can be secret")
        header: dict[str, Any] = {}
        for name, given in fields.child("header").items():
            values = [str(each) for each in listed(given)]
            joined = ("; " if name.lower() == "cookie" else ", ").join(values)
            secret = re.search(f"(?i){SENSITIVE}", name) or re.match("(?i)(basic|bearer) ", joined)
            header[name] = Credential(joined) if secret else joined
            if values[1:]:
                self.changes.append(f"the values of {name} are joined")
        if header:  # If it is not a mapping, the key stays, and is reported as lost.
            fields.take("header")
        names = {name.lower() for name in header}
        if user is not None and "authorization" not in names:
            header["Authorization"] = Credential(unquote(user))
            self.changes.append("the URL's user becomes a header: Basic base64(user:password)")

        url = self._aim(url, "" if "host" in names else "Host")
        method = str(fields.take("method") or "").upper()
        http = {
            "url": re.sub(r"^http://\$\{address\}:\$\{port\}(?=/)", "", url),
            "method": None if method == "GET" else method,
            "header": header,
            "body": body,
            "disableRedirects": is_true(fields.take("disableRedirects")),
        }
        return {key: value for key, value in http.items() if value}

    def _tls(self, type_: str, target: str) -> dict[str, Any]:
        fields, asked = self._fields, is_true(self._fields.take(f"{type_}UseTls"))
        name, skip = fields.take("tlsServerName"), is_true(fields.take("tlsSkipVerify"))
        if not asked and type_ != "http":
            return {}
        if asked or target.lower().startswith("https:"):
            if not name and (name := tls_name(target)) and name != self._address:
                self.changes.append(f"its TLS name stays {name}")
            if self._check.agent.lends_tls:
                hint = "add tls.ca, clientCertificate and any server_name as tlsServerName"
                self.changes.append(f"it used the agent's TLS files: {hint}")
        tls = {"useTls": asked, "tlsServerName": name, "tlsSkipVerify": skip}
        return {key: value for key, value in tls.items() if value}

    def _duration(self, key: str, least: float, most: float | None = None) -> str | None:
        given = self._fields.take(key)
        if given is None:
            return None
        if re.fullmatch(r"[0-9]{7,}(\.0+)?", str(given)):  # The API's numbers are nanoseconds.
            given = f"{given}ns"
        seconds = parse_duration(given)
        clamped = min(max(seconds, least), most or seconds + least)
        if clamped != seconds:
            self.changes.append(f"{key} goes from {given} to the limit, {format_duration(clamped)}")
        return format_duration(clamped)

    def _count(self, key: str) -> int | None:
        given = self._fields.take(key)
        if given is not None and not re.fullmatch(r"[0-9]{1,9}(\.0+)?", str(given)):
            raise LeftOut(f"{key} is not a whole number")
        return given and int(float(given))


def _without_user(url: str) -> tuple[str, str | None]:
    match = re.fullmatch(r"(\w+://)([^/]*)@(.*)", url, re.DOTALL)
    return (match[1] + match[3], match[2]) if match else (url, None)


def with_secrets(
    check: dict[str, Any], name_of: Callable[[str, Credential], str]
) -> dict[str, Any]:
    """Replaces each credential by a reference to the secret `name_of(header, credential)`."""
    header = dict(check.get("http", {}).get("header", {}))
    for name, value in header.items():
        if isinstance(value, Credential):
            header[name] = {"secretRef": {"name": name_of(name, value)}}
    return check | {"http": check["http"] | {"header": header}} if header else check


def _validate(check: dict[str, Any], port: str) -> None:
    try:
        ours = HealthCheck.model_validate({"name": "any", **with_secrets(check, lambda *_: "any")})
    except ValidationError as errors:
        error = next(explain(errors, HealthCheck))
        raise LeftOut(f"{dotted(error.at)}: {error.cause}".lstrip(": ")) from None
    if ours.definition and not ours.os_service:
        ports = {"main": int(port)} if port else {}
        ours.definition.destination(Target(name="it", address="any", ports=ports))
