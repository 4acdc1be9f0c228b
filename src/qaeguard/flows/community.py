"""Community ID, the hash by which different sensors name the same flow."""

import base64
import hashlib
import struct
from ipaddress import ip_address

from qaeguard.flows.schema.protocols import (
    ICMP,
    ICMP6,
    ICMP_COUNTERPARTS,
    ICMP_REPLIES,
    WITH_PORTS,
    protocol_number,
)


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
    if (number := protocol_number(proto)) is None:
        return None
    try:
        source, dest = ip_address(str(src_ip)).packed, ip_address(str(dest_ip)).packed
        if number == ICMP and len(source) == 16 and str(proto).lower() == "icmp":  # As in Zeek.
            number = ICMP6
        ports: tuple[int, ...] = ()
        if number in (*WITH_PORTS, *ICMP_REPLIES):
            if src_port is None or dest_port is None:
                return None
            ports = (int(src_port), ICMP_COUNTERPARTS.get((number, int(src_port)), int(dest_port)))
        one_way = number in ICMP_REPLIES and (number, ports[0]) not in ICMP_COUNTERPARTS
        if not one_way and (source, ports) > (dest, ports[::-1]):
            source, dest, ports = dest, source, ports[::-1]
        tail = struct.pack(f"!BB{len(ports)}H", number, 0, *ports)
    except ValueError, struct.error:
        return None
    digest = hashlib.sha1(struct.pack("!H", seed) + source + dest + tail, usedforsecurity=False)
    return "1:" + base64.b64encode(digest.digest()).decode()
