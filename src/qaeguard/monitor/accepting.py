"""From an incident that turned out to be harmless to the narrowest rule that covers it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from ipaddress import ip_address

from qaeguard.errors import InputError
from qaeguard.hosts.incidents import Incident
from qaeguard.hosts.rules import NO_PORT, Network, Rule, parse_network, parse_peer, parse_ports
from qaeguard.monitor.alerts import eve
from qaeguard.monitor.alerts.groups import Group


def rule_for(incident: Incident, home: Sequence[Network]) -> Rule:
    """Give the rule for an incident's host, peers, ports and behaviour.

    An incident lists only its busiest peers and ports, and a scan has more. So a scan of the home
    network is accepted for the subnets that it touched, and one of many ports for every port.
    """
    peers = (*map(parse_network, incident.peers), *_domains(incident.peer_names.values()))
    ports = tuple(map(parse_ports, incident.ports)) or (NO_PORT,)
    if incident.behaviour == "scan" and incident.peer_count > len(incident.peers):
        peers = _subnets_holding(incident.peers, home)
    if incident.behaviour in ("scan", "flood") and incident.port_count > len(incident.ports) > 0:
        ports = ()
    return Rule((parse_network(incident.host),), peers, ports, (incident.behaviour,))


def _domains(names: Iterable[str]) -> list[str]:
    """Keep the plain domain names. They come from the network, and one may look like a pattern."""
    domains = []
    for name in dict.fromkeys(names):
        with suppress(InputError):
            if isinstance(domain := parse_peer(name), str) and not domain.startswith("*"):
                domains.append(domain)
    return domains


def _subnets_holding(peers: Iterable[str], home: Sequence[Network]) -> tuple[Network, ...]:
    """Give the home subnets that hold the peers, or none if a peer is outside them all."""
    holding = [next((net for net in home if ip_address(peer) in net), None) for peer in peers]
    return () if None in holding else tuple(dict.fromkeys(filter(None, holding)))


def rule_for_group(group: Group) -> Rule:
    """Give the rule for the flow that a flow model's alert describes."""
    flow = group.flow
    if not {"src_ip", "dest_ip"} <= flow.keys():
        raise InputError(f"the alert {group.id} names no source and destination to accept")
    return Rule(
        (parse_network(flow["src_ip"]),),
        (parse_network(flow["dest_ip"]),),
        (parse_ports(flow["dest_port"]) if "dest_port" in flow else NO_PORT,),
        (eve.fact(flow, "verdict"),),
    )
