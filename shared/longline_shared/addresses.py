"""The address rule: Longline connects only to public addresses and to ALLOWED_NETWORKS."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

Networks = Iterable[IPv4Network | IPv6Network]

_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# Python releases disagree about these, which hold only protocol machinery and documentation.
_SPECIAL = (IPv4Network("192.0.0.0/24"), IPv6Network("2001::/23"), IPv6Network("3fff::/20"))


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """The IPv4 address that packets to an IPv6 one would end up at, if there is one."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(int(address) & 0xFFFF_FFFF)
    return address.ipv4_mapped or address.sixtofour or address


def is_allowed(text: str, networks: Networks) -> bool:
    address = _unwrapped(ip_address(text))
    if any(address in network for network in networks):
        return True
    if isinstance(address, IPv6Address) and address not in _GLOBAL_UNICAST:
        return False
    return (
        address.is_global and not address.is_multicast and not any(address in n for n in _SPECIAL)
    )


def literal_address(host: str) -> str | None:
    """The address that a host stands for without asking DNS, if any."""
    if host == "localhost" or host.endswith(".localhost"):
        return "127.0.0.1"
    return host.strip("[]") if host.startswith("[") or host.rpartition(".")[2].isdigit() else None
