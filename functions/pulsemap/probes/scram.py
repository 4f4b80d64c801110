"""SCRAM-SHA-256 as libpq does it.

pg8000's follows the RFCs, and so refuses passwords, user names and counts that Postgres takes.
"""

import hashlib
import hmac
import secrets
import stringprep
import unicodedata
from base64 import b64decode, b64encode

from pulsemap.probes.database import refused_login
from pulsemap.probes.failure import Failure

MECHANISM = b"SCRAM-SHA-256"

# The server chooses how often the password is hashed. Hashing blocks the loop, so it is limited.
_MOST_ITERATIONS = 100_000
_PROHIBITED = [
    getattr(stringprep, f"in_table_{table}")
    for table in ("a1", "c21_c22", "c3", "c4", "c5", "c6", "c7", "c8", "c9")
]


class Scram:
    def __init__(self, password: str) -> None:
        self._password, self._nonce = _prepared(password).encode(), secrets.token_hex(18).encode()
        self._greeting = b"n=,r=" + self._nonce  # Postgres already has the user's name.
        self._expected = b""

    def first(self) -> bytes:
        return b"n,," + self._greeting

    def second(self, challenge: bytes) -> bytes:
        fields = dict(each.split(b"=", 1) for each in challenge.split(b","))
        if (iterations := int(fields[b"i"])) > _MOST_ITERATIONS:
            raise Failure(refused_login(f"scram_iterations is over {_MOST_ITERATIONS:,}"))
        if not fields[b"r"].startswith(self._nonce):
            raise ValueError("the challenge answers another login")
        salted = hashlib.pbkdf2_hmac("sha256", self._password, b64decode(fields[b"s"]), iterations)
        answer = b"c=biws,r=" + fields[b"r"]
        transcript = b",".join([self._greeting, challenge, answer])
        self._expected = b"v=" + b64encode(_sign(_sign(salted, b"Server Key"), transcript))
        key = _sign(salted, b"Client Key")
        signature = _sign(hashlib.sha256(key).digest(), transcript)
        return (
            answer + b",p=" + b64encode(bytes(a ^ b for a, b in zip(key, signature, strict=True)))
        )

    def verify(self, last: bytes) -> None:
        if not (self._expected and hmac.compare_digest(last, self._expected)):
            raise Failure(refused_login("the server did not prove that it knows the password"))


def _sign(key: bytes, text: bytes) -> bytes:
    return hmac.digest(key, text, "sha256")


def _prepared(password: str) -> str:
    """Applies SASLprep (RFC 4013). Postgres uses a password that it forbids as it is."""
    spaced = (" " if stringprep.in_table_c12(each) else each for each in password)
    text = "".join(each for each in spaced if not stringprep.in_table_b1(each))
    if not text or any(is_in(each) for each in text for is_in in _PROHIBITED):
        return password
    is_right_to_left = [*map(stringprep.in_table_d1, text)]
    is_mixed = any(map(stringprep.in_table_d2, text)) or not (
        is_right_to_left[0] and is_right_to_left[-1]
    )
    return password if any(is_right_to_left) and is_mixed else unicodedata.normalize("NFKC", text)
