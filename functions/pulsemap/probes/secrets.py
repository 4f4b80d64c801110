"""Fetches the secrets that checks refer to. No error here quotes a value."""

import json
import threading
from collections.abc import Callable

from pulsemap.aws import AWS_ERRORS, Aws, error_code
from pulsemap.model.health import prober_error
from pulsemap.model.secret import SecretRef
from pulsemap.probes.failure import Failure

CACHED_FOR = 60  # Seconds: short, so that a rotation is soon picked up.

_MENDS = {
    "ResourceNotFoundException": "it does not exist",
    "AccessDeniedException": "access is denied, and only a deploy grants the right to a secret",
}


class Secrets:
    def __init__(self, aws: Callable[[], Aws], clock: Callable[[], float]) -> None:
        self._aws, self._clock = aws, clock
        self._cache: dict[str, tuple[float, str]] = {}
        self._lock = threading.Lock()

    def value(self, ref: SecretRef) -> str:
        text = self._text(ref.name)
        if ref.key is None:
            return text
        try:
            value = json.loads(text)[ref.key]
        except (ValueError, LookupError, TypeError):
            value = None
        if not isinstance(value, str):
            raise Failure(prober_error(f"the secret {ref.name} has no text under {ref.key!r}"))
        return value

    def _text(self, name: str) -> str:
        now = self._clock()
        with self._lock:
            self._cache = {k: e for k, e in self._cache.items() if abs(now - e[0]) < CACHED_FOR}
            if name in self._cache:
                return self._cache[name][1]
        try:
            reply = self._aws().secretsmanager.get_secret_value(SecretId=name)
        except AWS_ERRORS as error:
            why = _MENDS.get(code := error_code(error), code)
            raise Failure(prober_error(f"the secret {name} cannot be read: {why}")) from None
        text = reply.get("SecretString") or reply.get("SecretBinary", b"").decode(errors="replace")
        with self._lock:
            self._cache[name] = now, text
        return text
