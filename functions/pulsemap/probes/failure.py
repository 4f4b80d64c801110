"""Turns socket errors into verdicts, and tells the target's faults from the prober's own."""

import errno
import os
import ssl

from pulsemap.model.health import Reason, Verdict, critical, prober_error

_OUT_OF_RESOURCES = {errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.EADDRNOTAVAIL}
_NO_NETWORK = {errno.EAFNOSUPPORT, errno.ENETUNREACH, errno.ENETDOWN}
_PROBER_FAULTS = _OUT_OF_RESOURCES | _NO_NETWORK | {errno.EPERM, errno.EACCES}
_REASONS = {errno.ECONNREFUSED: Reason.REFUSED, errno.ETIMEDOUT: Reason.TIMEOUT}


class Failure(Exception):
    """Ends a probe early, with its verdict."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict.output)
        self.verdict = verdict


def most_informative(verdicts: list[Verdict]) -> Verdict:
    """Picks the first failure of a host's addresses that is not a prober error, if there is one."""
    return min(verdicts, key=lambda verdict: verdict.reason is Reason.PROBER_ERROR)


def verdict_for(error: OSError) -> Verdict:
    if isinstance(error, ssl.SSLCertVerificationError):
        return critical(Reason.TLS, f"certificate rejected: {error.verify_message}")
    if isinstance(error, ssl.SSLError):
        detail = (getattr(error, "reason", None) or "handshake failed").replace("_", " ").lower()
        return critical(Reason.TLS, f"TLS failed: {detail}")
    text = os.strerror(error.errno).lower() if error.errno else "connection closed"
    if error.errno in _PROBER_FAULTS:
        return prober_error(text)
    return critical(_REASONS.get(error.errno or 0, Reason.CONNECTION), text)
