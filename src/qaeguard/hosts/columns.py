"""The context columns: what is known of a flow's host, peer and port once the flow is logged.

A *conversation* is all flows from one host to one port of one peer. Counts "in" a period decay
exponentially with that time constant. Nothing here depends on a later flow.
"""

from enum import IntEnum, auto


class Column(IntEnum):
    """The place of each column."""

    # The flow itself.
    service = 0  # An index into `services.KINDS`.
    scope = auto()  # Outbound, local, multicast or inbound.
    from_service_port = auto()  # Then the sensor probably took a reply for a request.
    seconds = auto()
    packets_sent = auto()
    packets_per_second = auto()
    bytes_per_packet = auto()

    # Its conversation.
    flows = auto()  # Since the last silence of six hours.
    span = auto()  # The seconds since the first of them.
    flows_in_minute = auto()
    flows_in_hour = auto()
    active_minutes = auto()  # Of the last 64.
    active_quarters = auto()  # Of the last 64 quarters of an hour.
    gap = auto()  # The running geometric mean of the time between flows.
    gap_deviation = auto()  # The running mean deviation of its logarithm.
    size_deviation = auto()  # The same for the bytes sent.
    reply_deviation = auto()  # And for the bytes received.
    host_share = auto()  # Of all its host's flows in an hour.
    silent_share = auto()  # Of flows that got no reply.
    refused_share = auto()
    source_port_reuse = auto()  # High for one long connection that a sensor cuts into pieces.
    bytes_sent_in_hour = auto()
    upload_ratio = auto()  # Those bytes over the bytes received.
    seconds_in_day = auto()

    # The host and the peer, on any port.
    peer_flows_in_minute = auto()
    peer_failed_ports = auto()  # Ports that were tried afresh and failed, in six hours.

    # The host and the port, with any peer.
    port_peers_in_minute = auto()  # Peers that were tried afresh.
    port_failed_peers = auto()  # Those that failed, in six hours.
    port_failed_share = auto()
    port_other_flows = auto()  # With other peers, in an hour. High beside the usual resolver.
    port_other_seconds = auto()  # With other peers, in a day.

    # The baseline. A novelty is −1 for what the baseline holds. Otherwise it is the hours for which
    # the host had been watched when this first occurred, so it is near 0 on the first day.
    conversation_novelty = auto()
    peer_novelty = auto()
    network_novelty = auto()
    port_novelty = auto()
    host_networks = auto()  # Outside networks that answered the host, in a week; time aside.
    host_ports = auto()  # The same for outside ports. They are many on a peer-to-peer client.
    host_peers_in_hour = auto()  # New peers that answered it.
    network_peers = auto()  # Its peers in this one's network, as a cloud's or a CDN's are.
    company = auto()  # The host's other new peers in the minute when it first contacted this one.
    other_hosts = auto()  # Those that have contacted this peer.


NAMES = tuple(f"context_{column.name}" for column in Column)
