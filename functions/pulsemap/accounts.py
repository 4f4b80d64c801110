"""The clients for other accounts and regions, none of which may keep a function waiting.

A function has few invocations at once, and they serve every account. So these clients give up
sooner than the usual ones, and stop calling a service for a while once it has stopped answering.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ConnectTimeoutError, ReadTimeoutError

from pulsemap.aws import AWS_ERRORS, Aws, error_code
from pulsemap.model.location import Location

Clock = Callable[[], float]

_IMPATIENT = Config(read_timeout=4, retries={"mode": "standard", "total_max_attempts": 2})
_TIMEOUTS, _PAUSE = 2, 20  # After so many timeouts in a row, a service is left for these seconds.
# Seconds. A role is assumed for an hour, which is the most that a function's role may ask for.
# It is assumed again early, so that a changed trust policy counts soon, and so that an outage of
# STS stops nothing for most of that hour.
_RENEW_AFTER, _USABLE_FOR, _RETRY_AFTER = 300, 3300, 30
_KEYS = {
    "aws_access_key_id": "AccessKeyId",
    "aws_secret_access_key": "SecretAccessKey",
    "aws_session_token": "SessionToken",
}


class NotAnswering(BotoCoreError):
    fmt = "{service} has not been answering, and is left alone for a few seconds"


@dataclass
class _Breaker:
    """Fails the calls to one service at once, while it is known not to answer."""

    service: str
    clock: Clock
    timeouts: int = 0
    timed_out_at: float = -math.inf

    def before_send(self, **_: object) -> None:
        if self.timeouts >= _TIMEOUTS and abs(self.clock() - self.timed_out_at) < _PAUSE:
            raise NotAnswering(service=self.service)

    def after_try(self, exception: Exception | None, **_: object) -> None:
        if isinstance(exception, ConnectTimeoutError | ReadTimeoutError):
            self.timeouts, self.timed_out_at = self.timeouts + 1, self.clock()
        elif exception is None:
            self.timeouts = 0


class Breakers(dict[tuple[str | None, str, str], _Breaker]):
    """By account, region and service."""


@dataclass
class _Session:
    """One set of credentials, and the clients that have them."""

    keys: Mapping[str, str] = field(default_factory=dict)
    began_at: float = -math.inf
    renew_at: float = -math.inf
    clients: dict[str, Any] = field(default_factory=dict)


class Located(Aws):
    """The clients for one location. Asking for one assumes the role, and raises if that fails.

    It has no lock, as a thread must not wait for another's call. A race only assumes a role twice.
    """

    def __init__(
        self,
        home: Aws,
        location: Location,
        stack: str,
        clock: Clock,
        breakers: Breakers | None = None,
    ) -> None:
        """`breakers` are shared with the other locations, as an account may have many roles."""
        self._home, self._location, self._stack, self._clock = home, location, stack, clock
        self._session, self._breakers = _Session(), Breakers() if breakers is None else breakers

    @property
    def region(self) -> str:
        return self._location.region or self._home.region

    def client(self, service: str) -> Any:
        session = self._renewed() if self._location.role_arn else self._session
        if service not in session.clients:
            session.clients[service] = self._create(service, self.region, session.keys)
        return session.clients[service]

    def _create(self, service: str, region: str, keys: Mapping[str, str]) -> Any:
        client = self._home.create_client(service, _IMPATIENT, region_name=region, **keys)
        account = self._location.account if keys else None
        breaker = self._breakers.setdefault(
            (account, region, service), _Breaker(service, self._clock)
        )
        client.meta.events.register("before-send", breaker.before_send)
        client.meta.events.register("response-received", breaker.after_try)
        return client

    def _renewed(self) -> _Session:
        session, now = self._session, self._clock()
        if session.began_at <= now < session.renew_at:
            return session
        try:
            self._session = _Session(self._assume(), now, now + _RENEW_AFTER)
        except AWS_ERRORS as error:
            if error_code(error) == "AccessDenied" or abs(now - session.began_at) > _USABLE_FOR:
                self._session = _Session()
                raise
            session.renew_at = now + _RETRY_AFTER
        return self._session

    @cached_property
    def _sts(self) -> Any:
        return self._create("sts", self._home.region, {})

    def _assume(self) -> dict[str, str]:
        role, external_id = self._location.role_arn, self._location.external_id
        request = {"RoleArn": role, "RoleSessionName": f"pulsemap-{self._stack}"[:64]}
        request |= {"ExternalId": external_id} if external_id else {}
        given = self._sts.assume_role(**request)["Credentials"]
        return {name: given[key] for name, key in _KEYS.items()}
