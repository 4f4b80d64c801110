"""Builds TLS contexts, and reads when a server's certificates expire."""

import json
import ssl
import sys
import tempfile
import threading
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from pulsemap.model.definitions.base import Definition, Tls
from pulsemap.model.health import prober_error
from pulsemap.model.secret import SecretRef
from pulsemap.probes.admission import watch
from pulsemap.probes.failure import Failure

# Python's own list leaves out RSA key exchange and CBC with SHA-1, which older servers need.
_CIPHERS = "ECDHE+AESGCM:ECDHE+CHACHA20:ECDHE+AES:kRSA+AES:DHE+AES:DHE+CHACHA20:!aNULL:!aDSS"
_LEGACY_SERVER_CONNECT = 0x4  # For servers without RFC 5746. `ssl` names it from Python 3.12 on.
_MOST_CONTEXTS = 64

SecretValues = Mapping[SecretRef, str]


class _Recipe(NamedTuple):
    """All that a context depends on. Checks that differ only in other settings share one."""

    skip_verify: bool
    ca: str | None
    identity: str | None
    alpn: str | None
    watched: bool


_contexts: dict[_Recipe, ssl.SSLContext] = {}  # Building one costs as much as a hundred probes.
_building = threading.Lock()


def has_context(definition: Definition) -> bool:
    """Returns whether the context of a check with no client certificate is already built."""
    return _recipe(definition.tls_settings, None, definition) in _contexts


def context_for(tls: Tls, secrets: SecretValues, definition: Definition) -> ssl.SSLContext:
    identity = secrets[tls.client_certificate.secret_ref] if tls.client_certificate else None
    recipe = _recipe(tls, identity, definition)
    try:
        return _contexts.get(recipe) or _build_once(recipe)
    except (ssl.SSLError, ValueError):
        what = "the client certificate's secret or the CA" if identity else "the CA"
        raise Failure(prober_error(f"{what} is not usable PEM")) from None


def _recipe(tls: Tls, identity: str | None, definition: Definition) -> _Recipe:
    return _Recipe(tls.tls_skip_verify, tls.ca, identity, definition.ALPN, definition.reads_nothing)


def _build_once(recipe: _Recipe) -> ssl.SSLContext:
    with _building:  # After a cold start, all the checks of a round ask at the same time.
        if recipe not in _contexts:
            _contexts[recipe] = _build(recipe)
        if len(_contexts) > _MOST_CONTEXTS:
            del _contexts[next(iter(_contexts))]
        return _contexts[recipe]


def _build(recipe: _Recipe) -> ssl.SSLContext:
    skip_verify, ca, identity, alpn, watched = recipe
    # Not create_default_context(): since Python 3.13 it rejects private CAs that Consul accepts.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= _LEGACY_SERVER_CONNECT
    # Level 1 takes RSA keys of 1,024 bits, as Go does, and refuses signatures with SHA-1 or MD5.
    context.set_ciphers(f"{_CIPHERS}:@SECLEVEL={0 if skip_verify else 1}")
    if watched:
        watch(context)
    if alpn:
        context.set_alpn_protocols([alpn])
    if skip_verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif ca:
        context.load_verify_locations(cadata=ca)
    else:
        context.load_default_certs()
    if identity is not None:
        with tempfile.NamedTemporaryFile("w") as file:  # `ssl` reads keys only from files.
            file.write(_pem_of(identity))
            file.flush()
            context.load_cert_chain(file.name, password="")  # With None, OpenSSL would prompt.
    return context


def _pem_of(secret: str) -> str:
    """Returns the PEM in a secret, which is PEM or a JSON object of PEM values such as tls.crt."""
    if not secret.lstrip().startswith("{"):
        return secret
    members = sorted(json.loads(secret).items(), key=lambda item: item[0].lower().startswith("ca"))
    return "\n".join(str(value) for _, value in members if "-----BEGIN" in str(value))


def first_expiry(session: ssl.SSLObject) -> tuple[datetime, str]:
    """Returns the earliest expiry in the connection's chain, and which certificate has it."""
    if session.context.verify_mode == ssl.CERT_NONE:
        chain = [session.getpeercert(binary_form=True) or b""]
    elif sys.version_info >= (3, 13):
        chain = session.get_verified_chain()
    else:
        verified = session._sslobj.get_verified_chain()  # type: ignore[attr-defined]
        chain = [ssl.PEM_cert_to_DER_cert(each.public_bytes()) for each in verified]
    own, *issuers = map(_not_after, chain)
    first = min([own, *issuers])
    return first, "the certificate" if first == own else "a CA in the certificate's chain"


def _not_after(certificate: bytes) -> datetime:
    """Reads the expiry from DER, because `ssl` decodes only certificates that it has verified."""

    def element(position: int) -> tuple[int, int]:
        """Returns where the content of the DER element at `position` starts and ends."""
        length, start = certificate[position + 1], position + 2
        if length & 0x80:
            size = length & 0x7F
            length, start = int.from_bytes(certificate[start : start + size]), start + size
        return start, start + length

    position = element(element(0)[0])[0]  # Into Certificate, then into TBSCertificate.
    has_version = certificate[position] == 0xA0
    for _ in range(4 if has_version else 3):  # Past the version, serial, algorithm and issuer.
        position = element(position)[1]
    start, end = element(element(element(position)[0])[1])  # Into Validity, past notBefore.
    text = certificate[start:end].decode()
    if len(text) == len("YYMMDDhhmmssZ"):
        text = ("19" if text >= "50" else "20") + text
    return datetime.strptime(text, "%Y%m%d%H%M%SZ").replace(tzinfo=UTC)
