"""The address rule as a pure function. Nothing here opens a connection."""

from ipaddress import ip_network

import pytest

from longline_crawler.http.addresses import is_allowed, literal_address
from longline_shared.urls import host_of, resolve

NOT_PUBLIC = """
    0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 127.0.0.1 127.255.255.254 169.254.169.254 172.16.0.1
    172.31.255.255 192.0.0.8 192.0.0.192 192.0.2.1 192.168.1.1 198.18.0.1 198.51.100.1 203.0.113.1
    224.0.0.1 239.255.255.250 240.0.0.1 255.255.255.255
    :: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1
    64:ff9b:1::1 2002:a00:1:: 2001::1 2001:db8::1 3fff::1 fc00::1 fd00:ec2::254 fe80::1 fe80::1%lo
    fec0::1 ff02::1 ff0e::1
"""
PUBLIC = (
    "1.1.1.1 100.128.0.1 172.32.0.1 2606:4700::1 ::ffff:1.1.1.1 64:ff9b::1.1.1.1 2002:101:101::"
)


def test_only_public_addresses_are_allowed_by_default():
    addresses = [*NOT_PUBLIC.split(), *PUBLIC.split()]
    assert [address for address in addresses if is_allowed(address, ())] == PUBLIC.split()


def test_allowed_networks_add_just_their_own_addresses():
    networks = [ip_network("10.0.0.0/24"), ip_network("fc00::/16")]
    assert [address for address in NOT_PUBLIC.split() if is_allowed(address, networks)] == [
        *("10.0.0.1", "::ffff:10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::", "fc00::1")
    ]


@pytest.mark.parametrize(
    ("host", "address"),
    [
        *[(host, "127.0.0.1") for host in ("127.1", "0x7f.1", "2130706433", "0177.0.0.1")],
        *[(host, "127.0.0.1") for host in ("127.0.0.1.", "LOCALHOST", "a.localhost.")],
        ("[0:0::1]", "::1"),
        ("1.example.test", None),
    ],
)
def test_an_address_is_recognised_in_any_spelling_without_dns(host, address):
    assert literal_address(host_of(resolve(f"http://{host}:81/").origin)) == address
