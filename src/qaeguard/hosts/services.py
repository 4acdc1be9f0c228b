"""The kind of service behind a port, which is all that the model is told of ports."""

import numpy as np

from qaeguard.hosts.packing import ICMP, ICMPV6, TCP, UDP
from qaeguard.quantum.jit import routine

# Neighbours are alike, since the model sees this as a number.
KINDS = (
    "icmp error",
    "discovery",
    "time",
    "echo",
    "names",
    "other udp",
    "other protocol",
    "messaging",
    "web",
    "other tcp",
    "login",
)
(
    ICMP_ERROR,
    DISCOVERY,
    TIME,
    ECHO,
    NAMES,
    OTHER_UDP,
    OTHER_PROTOCOL,
    MESSAGING,
    WEB,
    OTHER_TCP,
    LOGIN,
) = range(len(KINDS))

# From IANA's registry.
PORTS = {
    # DHCP, NetBIOS, SNMP, syslog, SSDP, STUN, WS-Discovery, NAT-PMP, mDNS and LLMNR.
    (UDP, DISCOVERY): (
        67,
        68,
        137,
        138,
        161,
        162,
        514,
        546,
        547,
        1900,
        3478,
        3702,
        5351,
        5353,
        5355,
    ),
    (UDP, TIME): (123,),
    (UDP, NAMES): (53, 853),
    (TCP, NAMES): (53, 853),
    # Mail, MQTT, XMPP, push notifications and AMQP.
    (TCP, MESSAGING): (110, 143, 465, 587, 993, 995, 1883, 5222, 5223, 5228, 5671, 5672, 8883),
    (TCP, WEB): (80, 443),
    (UDP, WEB): (443,),
    # FTP, SSH, Telnet, SMB, databases, remote desktops and Android's debug bridge.
    (TCP, LOGIN): (21, 22, 23, 139, 445, 1433, 2222, 2323, 3306, 3389, 5432, 5555, 5900, 5985),
}
_ECHO_REQUEST, _ECHO_REQUEST_V6 = 8, 128


def port_table() -> np.ndarray:
    """Return (2, 65536) the kind of each TCP port, and of each UDP port."""
    table = np.empty((2, 1 << 16), np.uint8)
    table[0], table[1] = OTHER_TCP, OTHER_UDP
    for (protocol, kind), ports in PORTS.items():
        table[int(protocol == UDP), list(ports)] = kind
    return table


@routine
def service_of(protocol: int, port: int, table: np.ndarray) -> int:
    """Return an index into `KINDS`, by a `port_table`."""
    if protocol in (TCP, UDP):
        return int(table[np.uint64(protocol == UDP), port])
    if protocol == ICMP:
        return ECHO if port == _ECHO_REQUEST else ICMP_ERROR
    if protocol == ICMPV6:
        return ECHO if port == _ECHO_REQUEST_V6 else ICMP_ERROR
    return OTHER_PROTOCOL
