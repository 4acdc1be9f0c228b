"""Community ID, the hash by which different sensors name the same flow."""

import base64
import hashlib
import struct
from ipaddress import ip_address

_ICMP, _ICMP6 = 1, 58
_NUMBERS = {"icmp": _ICMP, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "sctp": 132}
_NUMBERS |= dict.fromkeys(("icmp6", "icmpv6", "ipv6-icmp"), _ICMP6)
_WITH_PORTS = (_ICMP, 6, 17, _ICMP6, 132)
# The ICMP types of a request and its reply, which make one flow.
_PAIRS = {
    _ICMP: ((8, 0), (13, 14), (15, 16), (10, 9), (17, 18)),
    _ICMP6: ((128, 129), (130, 131), (133, 134), (135, 136), (139, 140), (144, 145)),
}
_COUNTERPART = {
    (proto, one): other
    for proto, pairs in _PAIRS.items()
    for pair in pairs
    for one, other in (pair, pair[::-1])
}


def community_id(
    proto: str | int | None,
    src_ip: str | None,
    dest_ip: str | None,
    src_port: int | None = None,
    dest_port: int | None = None,
    *,
    seed: int = 0,
) -> str | None:
    """Give a flow's Community ID, version 1, or None if the arguments do not identify a flow.

    `proto` is a name or a number. For ICMP the ports are the type and the code, as Zeek logs them.
    """
    try:
        name = str(proto).lower()
        number = _NUMBERS[name] if name in _NUMBERS else int(name)
        source, dest = ip_address(str(src_ip)).packed, ip_address(str(dest_ip)).packed
        if number == _ICMP and len(source) == 16 and name == "icmp":  # Zeek's name for both.
            number = _ICMP6
        ports: tuple[int, ...] = ()
        if number in _WITH_PORTS:
            if src_port is None or dest_port is None:
                return None
            ports = (int(src_port), _COUNTERPART.get((number, int(src_port)), int(dest_port)))
        one_way = number in _PAIRS and (number, ports[0]) not in _COUNTERPART
        if not one_way and (source, ports) > (dest, ports[::-1]):
            source, dest, ports = dest, source, ports[::-1]
        tail = struct.pack(f"!BB{len(ports)}H", number, 0, *ports)
    except ValueError, struct.error:
        return None
    digest = hashlib.sha1(struct.pack("!H", seed) + source + dest + tail, usedforsecurity=False)
    return "1:" + base64.b64encode(digest.digest()).decode()
