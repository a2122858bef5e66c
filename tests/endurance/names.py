"""The generated web's name server, which has its sites' DNS outages."""

import asyncio
import socket
import struct

_A, _NO_SUCH_NAME = 1, 3


class Names(asyncio.DatagramProtocol):
    """`sites` maps each name that exists to its address and its Site."""

    def __init__(self, sites):
        self._sites = sites

    def connection_made(self, transport):
        self._transport = transport

    def datagram_received(self, query, sender):
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode().lower())
            at += size + 1
        (kind,) = struct.unpack_from("!H", query, at + 1)
        address, site = self._sites.get(".".join(labels), (None, None))
        code = 0 if site else _NO_SUCH_NAME
        outage = site and site.meet("lookup", "port")
        if outage and outage.kind.stage == "lookup":
            code = outage.kind.harm
        if code == "silence":
            return
        has_record = code == 0 and kind == _A
        answer = query[:2] + struct.pack("!5H", 0x8180 | code, 1, has_record, 0, 0)
        answer += query[12 : at + 5]
        if has_record:
            answer += struct.pack("!3HIH", 0xC00C, _A, 1, 0, 4) + socket.inet_aton(address)
        self._transport.sendto(answer, sender)
