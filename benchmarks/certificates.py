"""A throwaway certificate authority for the test web."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import AuthorityInformationAccessOID

_AUTHORITY = x509.Name.from_rfc4514_string("CN=Longline benchmark authority")
_INTERMEDIATE = x509.Name.from_rfc4514_string("CN=Longline benchmark intermediate")
_SERVER = x509.Name.from_rfc4514_string("CN=Longline test web")
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)


class Authority:
    """A certificate authority, written to `path` for `SSL_CERT_FILE`. Its key stays in memory."""

    def __init__(self, path: Path, parent: "Authority | None" = None) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name, signer = _INTERMEDIATE if parent else _AUTHORITY, parent or self
        draft = (
            signer._draft(self._name, self._key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=1), critical=True)
            .add_extension(_SIGNS_CERTIFICATES, critical=True)
        )
        path.write_bytes(signer._sign(draft))

    def issue(self, addresses: Iterable[str], path: Path, issuer_at: str | None = None) -> None:
        """Write a certificate for `addresses`, followed by its key, to `path`."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(a)) for a in addresses])
        draft = self._draft(_SERVER, key).add_extension(names, critical=False)
        if issuer_at:
            kind, url = (
                AuthorityInformationAccessOID.CA_ISSUERS,
                x509.UniformResourceIdentifier(issuer_at),
            )
            places = x509.AuthorityInformationAccess([x509.AccessDescription(kind, url)])
            draft = draft.add_extension(places, critical=False)
        certificate = self._sign(draft)
        private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        path.write_bytes(certificate + private)

    def _draft(self, name: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        now = datetime.now(UTC)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        subject = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        return (
            x509.CertificateBuilder()
            .subject_name(name)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + timedelta(days=1))
            .add_extension(issuer, critical=False)
            .add_extension(subject, critical=False)
        )

    def _sign(self, draft: x509.CertificateBuilder) -> bytes:
        return draft.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM)
