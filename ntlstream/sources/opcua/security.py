"""Chooses a server's endpoint, checks its certificate, and finds or makes this client's own.

Nothing is sent to a server before its certificate is trusted, except the question for it. The
secure channel then proves that the server has that certificate's key.
"""

import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import structlog
from asyncua import Client, ua
from asyncua.crypto import cert_gen, security_policies
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.x509.oid import ExtendedKeyUsageOID

from ntlstream.config.opcua import OpcUaSettings
from ntlstream.errors import UserError
from ntlstream.system.durable import draft_of
from ntlstream.system.hosts import is_loopback

VALID_DAYS = 20 * 365  # an expiry would only stop the watch, on a day that nobody remembers

# The strongest first. The two older policies rest on SHA-1, and the standard has withdrawn them.
_POLICIES = (
    security_policies.SecurityPolicyAes256Sha256RsaPss,
    security_policies.SecurityPolicyBasic256Sha256,
    security_policies.SecurityPolicyAes128Sha256RsaOaep,
)
_MODES = {"encrypt": ua.MessageSecurityMode.SignAndEncrypt, "sign": ua.MessageSecurityMode.Sign}
_DER = serialization.Encoding.DER
_making = threading.Lock()  # the plants of a folder share one certificate

log = structlog.get_logger()


class RefusedError(Exception):
    """Its text is the cause and the way out, to follow the server's address."""


async def secure(client: Client, settings: OpcUaSettings) -> None:
    """Sets the client's security from what the server offers."""
    endpoints = await client.connect_and_get_server_endpoints()
    if _goes_without(settings, endpoints):
        if not any(each.SecurityMode == ua.MessageSecurityMode.None_ for each in endpoints):
            raise RefusedError("it takes only secure connections. Remove source.opcua.security")
        return
    wanted = settings.security or "encrypt"
    offered = {e.SecurityPolicyUri: e for e in endpoints if e.SecurityMode == _MODES[wanted]}
    policy = next((each for each in _POLICIES if each.URI in offered), None)
    if policy is None:
        raise RefusedError(
            f"it offers no endpoint that can {wanted} with SHA-256. Turn one on; or, on a network "
            "that you trust, set source.opcua.security to sign or none"
        )
    try:
        theirs = _certificates(offered[policy.URI].ServerCertificate or b"")[0]
    except ValueError:
        raise RefusedError("its certificate cannot be read. Give it a new one") from None
    _check(theirs, settings)
    ours, key = _own_identity(settings)
    client.application_uri = next(iter(_names(ours, x509.UniformResourceIdentifier)), "")
    await client.set_security(
        policy, ours.public_bytes(_DER), key, None, theirs.public_bytes(_DER), _MODES[wanted]
    )


def _goes_without(settings: OpcUaSettings, endpoints: Sequence[ua.EndpointDescription]) -> bool:
    """As asked; or for a server on this machine that has no security, if nothing is secret."""
    if settings.security or settings.fingerprint or settings.ca_file or settings.password:
        return settings.security == "none"
    plain = all(each.SecurityMode == ua.MessageSecurityMode.None_ for each in endpoints)
    return plain and is_loopback(urlsplit(settings.url).hostname or "")


def fingerprint(certificate: x509.Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex()


def _check(theirs: x509.Certificate, settings: OpcUaSettings) -> None:
    """A certificate that is named itself is trusted as it is. An authority's word has limits."""
    trusted = _load(settings.ca_file, "ca_file") if settings.ca_file else []
    if fingerprint(theirs) == settings.fingerprint or theirs in trusted:
        return
    if not any(_has_signed(authority, theirs) for authority in trusted):
        raise RefusedError(
            f"its certificate is not trusted. If the server itself shows the SHA-256 "
            f"{fingerprint(theirs)}, set that as source.opcua.fingerprint; or set ca_file to the "
            "certificate or its authority's"
        )
    if not theirs.not_valid_before_utc <= datetime.now(UTC) <= theirs.not_valid_after_utc:
        raise RefusedError("its certificate is not valid today. Renew it, or check this clock")
    hosts = [*_names(theirs, x509.DNSName), *_names(theirs, x509.IPAddress)]
    if str(urlsplit(settings.url).hostname) not in map(str.lower, hosts):
        raise RefusedError("its certificate is for another host. Use that in source.opcua.url")


def _has_signed(authority: x509.Certificate, certificate: x509.Certificate) -> bool:
    with suppress(ValueError, TypeError, InvalidSignature, x509.ExtensionNotFound):
        certificate.verify_directly_issued_by(authority)
        return authority.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    return False


def _names(certificate: x509.Certificate, kind: Any) -> list[str]:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    except x509.ExtensionNotFound:
        return []
    return [str(name) for name in names.value.get_values_for_type(kind)]


def _certificates(content: bytes) -> list[x509.Certificate]:
    """All of a PEM file, or the first of a DER chain."""
    if b"-----BEGIN" in content:
        return x509.load_pem_x509_certificates(content)
    return [x509.load_der_x509_certificate(content[: int.from_bytes(content[2:4]) + 4])]


def _load(path: Path, setting: str) -> list[x509.Certificate]:
    try:
        return _certificates(path.read_bytes())
    except (OSError, ValueError):
        raise UserError(
            f"{path}: is missing or no certificate. Check source.opcua.{setting}."
        ) from None


def _own_identity(settings: OpcUaSettings) -> tuple[x509.Certificate, bytes]:
    """The certificate, and its key as DER."""
    password = settings.key_password.get_secret_value().encode() if settings.key_password else None
    with _making:
        if not (settings.cert_file.exists() or settings.key_file.exists()):
            _make_identity(settings, password)
    certificate = _load(settings.cert_file, "cert_file")[0]
    try:
        content = settings.key_file.read_bytes()
        pem = b"-----BEGIN" in content
        load = serialization.load_pem_private_key if pem else serialization.load_der_private_key
        key = load(content, password)
    except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if key is None or key.public_key() != certificate.public_key():
        raise UserError(
            f"{settings.key_file}: cannot be loaded as the key of {settings.cert_file.name}. Check "
            "source.opcua.key_file and key_password, and that this user may read it."
        )
    plain = serialization.NoEncryption()
    return certificate, key.private_bytes(_DER, serialization.PrivateFormat.PKCS8, plain)


def _make_identity(settings: OpcUaSettings, password: bytes | None) -> None:
    key, host = cert_gen.generate_private_key(), socket.gethostname()
    names = [x509.UniformResourceIdentifier(f"urn:{host}:ntlstream"), x509.DNSName(host)]
    uses = [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
    certificate = cert_gen.generate_self_signed_app_certificate(
        key, "ntlstream", {}, names, uses, VALID_DAYS
    )
    pem = serialization.Encoding.PEM
    lock = serialization.BestAvailableEncryption(password) if password else None
    secret = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, lock or serialization.NoEncryption()
    )
    files = {settings.key_file: secret, settings.cert_file: certificate.public_bytes(pem)}
    for path, content in files.items():
        try:
            with draft_of(path) as draft:
                draft.touch(0o600)
                draft.write_bytes(content)
        except OSError as error:
            raise UserError(
                f"{path}: cannot be made: {error.strerror}. Set source.opcua.cert_file and "
                "key_file to a place that can be written, or to a certificate of your own."
            ) from None
    log.info("made a certificate for the OPC UA server to trust", file=str(settings.cert_file))
