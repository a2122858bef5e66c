"""Declining a request whose address the address rule forbids."""

from longline_crawler.failures import Declined
from longline_shared.addresses import Networks, is_allowed, literal_address

__all__ = ["Networks", "check_address", "is_allowed", "literal_address"]


def check_address(text: str, networks: Networks) -> None:
    if not is_allowed(text, networks):
        raise Declined(
            "forbidden_address", f"{text} is not a public address, and not in ALLOWED_NETWORKS"
        )
