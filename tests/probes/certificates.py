"""Certificates that trustme cannot make: with small keys, SHA-1, or CAs that soon expire."""

import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from functools import cache
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA1, SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

_RSA_WITH_SHA256 = bytes.fromhex("06092a864886f70d01010b")
_RSA_WITH_SHA1 = bytes.fromhex("06092a864886f70d010105")


@cache
def _servers_key(bits):
    return rsa.generate_private_key(65537, bits)


class Certificate:
    """For 127.0.0.1, or a CA if it has a name."""

    def __init__(self, issuer=None, name=None, days=400, bits=2048, sha1=False):
        self.key = rsa.generate_private_key(65537, bits) if name else _servers_key(bits)
        self.name = x509.Name.from_rfc4514_string(f"CN={name or 'server'}")
        issuer, now = issuer or self, datetime.now(UTC)
        builder = (
            x509.CertificateBuilder()
            .subject_name(self.name)
            .issuer_name(issuer.name)
            .public_key(self.key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=30))
            .not_valid_after(now + timedelta(days=days))
            .add_extension(x509.BasicConstraints(ca=bool(name), path_length=None), critical=True)
        )
        if not name:
            names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
            builder = builder.add_extension(names, critical=False)
        signed = builder.sign(issuer.key, SHA256())
        der = signed.public_bytes(Encoding.DER)
        if sha1:  # The builder refuses it, so the algorithm and the signature are swapped.
            content = signed.tbs_certificate_bytes.replace(_RSA_WITH_SHA256, _RSA_WITH_SHA1)
            signature = issuer.key.sign(content, padding.PKCS1v15(), SHA1())
            der = der.replace(_RSA_WITH_SHA256, _RSA_WITH_SHA1).replace(signed.signature, signature)
        self.pem = ssl.DER_cert_to_PEM_cert(der)

    def serving(self, *others, ciphers=None):
        """A server's context that also sends `others`. With ciphers, it speaks only TLS 1.2."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if ciphers:
            context.set_ciphers(f"{ciphers}:@SECLEVEL=0")
            context.maximum_version = ssl.TLSVersion.TLSv1_2
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
            file.write("".join(each.pem for each in (self, *others)).encode())
            context.load_cert_chain(file.name)
        return context
