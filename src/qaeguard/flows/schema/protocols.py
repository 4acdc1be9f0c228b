"""IP protocols and ICMP messages, by number."""

ICMP, TCP, UDP, ICMP6, SCTP = 1, 6, 17, 58, 132
WITH_PORTS = (TCP, UDP, SCTP)
FIN, SYN, RST, ACK = 1, 2, 4, 16

NAMES = {
    **{ICMP: "icmp", 2: "igmp", 4: "ipip", TCP: "tcp", 8: "egp", UDP: "udp", 33: "dccp"},
    **{41: "ipv6", 46: "rsvp", 47: "gre", 50: "esp", 51: "ah", ICMP6: "ipv6-icmp", 88: "eigrp"},
    **{89: "ospf", 103: "pim", 112: "vrrp", 115: "l2tp", SCTP: "sctp", 136: "udplite"},
}
_NUMBERS = {name: number for number, name in NAMES.items()}
_NUMBERS |= {"icmp6": ICMP6, "icmpv6": ICMP6, "ospfigp": 89, "ipv4": 4}
_NUMBERS |= {"rtp": UDP, "rtcp": UDP, "udt": UDP}  # Argus names these instead of their transport.

# The type of the reply to each type of ICMP request. The two make one flow.
ICMP_REPLIES = {
    ICMP: {8: 0, 13: 14, 15: 16, 10: 9, 17: 18},
    ICMP6: {128: 129, 130: 131, 133: 134, 135: 136, 139: 140, 144: 145},
}
# The other type of the pair, for each protocol and type of a request or a reply.
ICMP_COUNTERPARTS = {
    (proto, one): other
    for proto, replies in ICMP_REPLIES.items()
    for pair in replies.items()
    for one, other in (pair, pair[::-1])
}


def protocol_number(name: object) -> int | None:
    """Give the number of a protocol that is given by name or by number, or None if it is none."""
    text = str(name).strip().lower().removesuffix(".0")
    if text.isdecimal() and len(text) <= 3:
        return int(text) if int(text) < 256 else None
    return _NUMBERS.get(text)
