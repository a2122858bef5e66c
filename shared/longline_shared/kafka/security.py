"""TLS and SASL for Kafka, and what to tell the user when a broker will not have them."""

import ssl
from collections.abc import Sequence
from typing import Any, NamedTuple

from kafka import errors

from longline_shared.errors import LonglineError
from longline_shared.settings import Settings

_REFUSALS = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)


class ConnectAttempt(NamedTuple):
    error: BaseException
    greeted: bool
    """The broker had said which versions it speaks, which is the last step before the login."""


def security_options(settings: Settings) -> dict[str, Any]:
    protocol = settings.kafka_security_protocol
    options: dict[str, Any] = {"security_protocol": protocol}
    if protocol.endswith("SSL"):
        options["ssl_context"] = _tls_context(settings)
    if protocol.startswith("SASL"):
        if not (settings.kafka_sasl_username and settings.kafka_sasl_password):
            raise LonglineError("SASL needs KAFKA_SASL_USERNAME and KAFKA_SASL_PASSWORD.")
        options["sasl_mechanism"] = settings.kafka_sasl_mechanism
        options["sasl_plain_username"] = settings.kafka_sasl_username
        options["sasl_plain_password"] = settings.kafka_sasl_password
    return options


def _tls_context(settings: Settings) -> ssl.SSLContext:
    """kafka-python would read the files at each connection, and report a bad one as a time-out."""
    context, name = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "KAFKA_SSL_CAFILE"
    try:
        if settings.kafka_ssl_cafile:
            context.load_verify_locations(settings.kafka_ssl_cafile)
        else:
            context.load_default_certs()
        if settings.kafka_ssl_certfile:
            name = "KAFKA_SSL_CERTFILE or KAFKA_SSL_KEYFILE"
            # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
            context.load_cert_chain(settings.kafka_ssl_certfile, settings.kafka_ssl_keyfile, "")
    except OSError as error:
        raise LonglineError(f"Cannot load {name} as a PEM file: {error.strerror}.") from None
    return context


def find_mistake(settings: Settings, failures: Sequence[ConnectAttempt]) -> str | None:
    """What in the settings made connections fail, if waiting will not cure it."""
    # kafka-python drops a refusal that arrives together with the end of the connection.
    hung_up = sum(f.greeted and isinstance(f.error, errors.KafkaConnectionError) for f in failures)
    if any(isinstance(failure.error, _REFUSALS) for failure in failures) or (
        hung_up > 1 and settings.kafka_security_protocol.startswith("SASL")
    ):
        return (
            f"refused the login of {settings.kafka_sasl_username!r}. "
            "Check KAFKA_SASL_USERNAME, KAFKA_SASL_PASSWORD and KAFKA_SASL_MECHANISM."
        )
    for failure in failures:
        if isinstance(handshake := failure.error.__context__, ssl.SSLCertVerificationError):
            return (
                f"has a certificate that is not trusted ({handshake.verify_message}). "
                "Check the host's name, or name its authority in KAFKA_SSL_CAFILE."
            )
    return None
