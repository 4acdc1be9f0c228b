"""The kernel that takes flows one by one, updates the memory and writes the context columns."""

import math
from typing import Any

import numpy as np

from qaeguard.hosts.addresses import is_ipv4, network_of
from qaeguard.hosts.clock import DAY, HOUR, MINUTE, tick
from qaeguard.hosts.columns import Column
from qaeguard.hosts.packing import FOREIGN, INBOUND, OUTBOUND, TCP, UNUSABLE
from qaeguard.hosts.records import (
    BYTES_RECEIVED,
    BYTES_SENT,
    FAILED,
    FLOWS,
    PACKETS_SENT,
    SECONDS,
    TIMELINE_HOURS,
    Memory,
)
from qaeguard.hosts.services import TIME, service_of
from qaeguard.hosts.table import Table, claim, expect, forget, is_new, keep, mix
from qaeguard.quantum.jit import kernel, routine

PROBATION = DAY  # What goes on for this long outside any incident joins the baseline.
MEMORY = 30 * DAY  # What has not occurred for this long is forgotten.
SILENCE = 6 * HOUR  # After this long, a conversation's totals start again.
# The baseline grows only between epochs, when all earlier flows have been judged. That is why the
# columns do not depend on how the flows are cut into batches.
EPOCH = 6 * HOUR
KNOWN = -1.0
_MAX_HISTORY = 72.0  # Hours. A longer baseline makes a new peer no stranger.
_AHEAD = 3  # Flows.
_SMOOTHING = 16  # A running mean covers about this many flows.
_BURST = 1.0  # Seconds. Flows closer than this, such as parallel requests, are one event.
_LARGEST_SYN, _LARGEST_RESET, _IPV6_EXTRA = 64, 46, 20  # Bytes; Ethernet pads a reset to 46.


@routine
def _decay(elapsed: float, period: float) -> np.float32:
    """Return exp(−elapsed / period), as 1 / (1 + x/8 + …)⁸, which takes a fifth of the time."""
    x = np.float32(min(elapsed * (0.125 / period), 8.0))
    base = np.float32(1) + x * (np.float32(1) + x * (np.float32(0.5) + x * np.float32(1 / 6)))
    base *= base
    base *= base
    return np.float32(1) / (base * base) if x < 3 else np.float32(0)


@routine
def _flushed(count: float) -> float:
    """Round a count that has decayed away to zero, before it is subnormal and slow."""
    return count if count > 1e-6 else 0.0


@routine
def _recall(table: Table, key: np.uint64, moment: float) -> Any:
    """Return a key's entry, which is new if the key has not occurred for too long."""
    entry = claim(table, key)
    row = table.rows[entry.row]
    if not is_new(entry) and moment - row.last > MEMORY:
        forget(table, entry)
    if is_new(entry):
        row.first = row.last = moment
    return entry


@routine
def _advance(entry: Any, row: Any, moment: float, answered: bool) -> float:
    """Return the time since a record's last flow. It is worth more the longer it has lasted."""
    lifetime = (DAY if answered else HOUR) + 8 * (moment - row.first)
    keep(entry, moment + min(lifetime, MEMORY))
    elapsed, row.last = max(moment - row.last, 0.0), moment
    return elapsed


@routine
def _marked(bits: np.uint64, before: float, moment: float, period: float) -> np.uint64:
    """Move a mask of recent periods on to a moment, and mark that period."""
    shift = max(int(moment * (1 / period)) - int(before * (1 / period)), 0)
    return (bits << np.uint64(shift) if shift < 64 else np.uint64(0)) | np.uint64(1)


@routine
def _bit_count(bits: np.uint64) -> int:
    count = 0
    while bits:  # The compiler makes this one instruction.
        bits, count = bits & (bits - np.uint64(1)), count + 1
    return count


@routine
def _failure(flow: Any) -> tuple[bool, bool]:
    """Tell whether a flow got no reply, and whether it was refused. Not all sensors log flags."""
    sent, received = flow.packets_sent, flow.packets_received
    if flow.protocol != TCP:
        return received == 0, False
    wider = 0 if is_ipv4(flow.peer) else _IPV6_EXTRA
    if flow.bytes_sent > (_LARGEST_SYN + wider) * sent:
        return False, False  # Data shows a handshake, even if the sensor sees one direction.
    if received == 0:
        return True, False
    resets = flow.bytes_received <= (_LARGEST_RESET + wider) * received
    return False, resets and (received == 1 or received == sent)


@routine
def _count_hour(host: Any, timeline: np.ndarray, time: float) -> None:
    hour = np.int64(time * (1 / HOUR))
    if host.seen.flows == 0:
        timeline[:], host.hour = 0, hour
    elif hour > host.hour:
        for passed in range(max(np.int64(host.hour) + 1, hour - TIMELINE_HOURS + 1), hour + 1):
            timeline[passed % TIMELINE_HOURS] = 0
        host.hour = hour
    if hour > host.hour - TIMELINE_HOURS:
        host.seen.hours += timeline[hour % TIMELINE_HOURS] == 0
        timeline[hour % TIMELINE_HOURS] += 1


@routine
def _host(memory: Memory, flow: Any, moment: float, failed: bool) -> Any:
    """Update and return the flow's home host."""
    site = memory.site[0]
    entry = claim(memory.hosts, flow.identity)
    host = memory.hosts.rows[entry.row]
    if is_new(entry):
        host.identity = flow.identity
    host.address[0], host.address[1] = flow.host[0], flow.host[1]
    if flow.scope == INBOUND:
        host.inbound += not failed
        if failed or flow.verdict:
            host.first_probe_time = host.first_probe_time if host.probes else flow.time
            host.probes, host.last_probe_time = host.probes + 1, flow.time
        keep(entry, moment)
        return host
    if host.last == 0:
        host.first = host.last = moment
    elapsed = _advance(entry, host, moment, not failed)
    weekly = _decay(elapsed, 7 * DAY)
    host.networks, host.ports = host.networks * weekly, host.ports * weekly
    hourly = _decay(elapsed, HOUR)
    host.in_hour, host.peers = host.in_hour * hourly + 1, _flushed(host.peers * hourly)
    host.company = _flushed(host.company * _decay(elapsed, MINUTE))
    seen, usual = host.seen, host.usual
    if usual.flows == 0 and moment - host.first > DAY:
        usual.flows, usual.bytes_sent, usual.failed = seen.flows, seen.bytes_sent, seen.failed
        usual.new_peers, usual.hours = seen.new_peers, seen.hours
    if seen.flows == 0:
        site.hosts += 1
        host.first_time = flow.time
    host.first_time = min(host.first_time, flow.time)
    host.last_time = max(host.last_time, flow.time + flow.duration)
    _count_hour(host, memory.timelines[entry.row], min(flow.time, site.clock.now + DAY))
    seen.flows += 1
    seen.bytes_sent += flow.bytes_sent
    seen.failed += failed
    return host


@routine
def _rhythm(talk: Any, flow: Any, silent: bool, refused: bool) -> None:
    """Update a conversation's running means with its next flow."""
    count = talk.totals[FLOWS]
    step = np.float32(1 / min(count + 1, _SMOOTHING))
    talk.silent += step * (silent - talk.silent)
    talk.refused += step * (refused - talk.refused)
    log_size = math.log(np.float32(1) + flow.bytes_sent)
    log_reply = math.log(np.float32(1) + flow.bytes_received)
    if count:
        later = np.float32(1 / min(count, _SMOOTHING))
        talk.size_deviation += later * (abs(log_size - talk.log_size) - talk.size_deviation)
        talk.reply_deviation += later * (abs(log_reply - talk.log_reply) - talk.reply_deviation)
        talk.reuse += later * ((flow.source_port == talk.source_port) - talk.reuse)
        gap = np.float32(abs(flow.time - talk.latest_time))
        talk.gap_squares += gap * gap
        log_gap = math.log(np.float32(_BURST) + gap)
        if count > 1:
            second = np.float32(1 / min(count - 1, _SMOOTHING))
            talk.gap_deviation += second * (abs(log_gap - talk.log_gap) - talk.gap_deviation)
        talk.log_gap += later * (log_gap - talk.log_gap)
    talk.log_size += step * (log_size - talk.log_size)
    talk.log_reply += step * (log_reply - talk.log_reply)
    talk.source_port, talk.latest_time = flow.source_port, flow.time


@routine
def add_flow(totals: np.ndarray, flow: Any, failed: bool) -> None:
    """Add one flow to an array of totals."""
    totals[FLOWS] += 1
    totals[PACKETS_SENT] += flow.packets_sent
    totals[BYTES_SENT] += flow.bytes_sent
    totals[BYTES_RECEIVED] += flow.bytes_received
    totals[FAILED] += failed
    totals[SECONDS] += flow.duration


@routine
def _converse(talk: Any, flow: Any, elapsed: float, silent: bool, refused: bool) -> None:
    """Update a conversation with its next flow."""
    if elapsed > SILENCE + flow.duration or talk.totals[FLOWS] == 0:
        talk.totals[:] = 0
        talk.since_time, talk.gap_squares = flow.time, 0
        talk.reuse = 0
    talk.since_time = min(talk.since_time, flow.time)
    _rhythm(talk, flow, silent, refused)
    add_flow(talk.totals, flow, silent or refused)
    talk.minutes = _marked(talk.minutes, talk.last - elapsed, talk.last, MINUTE)
    talk.quarters = _marked(talk.quarters, talk.last - elapsed, talk.last, 15 * MINUTE)
    hourly = _decay(elapsed, HOUR)
    talk.in_minute = talk.in_minute * _decay(elapsed, MINUTE) + 1
    talk.in_hour = talk.in_hour * hourly + 1
    talk.sent = talk.sent * hourly + flow.bytes_sent
    talk.received = talk.received * hourly + flow.bytes_received
    talk.seconds = talk.seconds * _decay(elapsed, DAY) + flow.duration


@routine
def _write_flow(out: np.ndarray, flow: Any, service: int) -> None:
    out[Column.service.value] = service
    out[Column.scope.value] = flow.scope
    out[Column.from_service_port.value] = 0 < flow.source_port < 1024 <= flow.port
    out[Column.seconds.value] = flow.duration
    out[Column.packets_sent.value] = flow.packets_sent
    out[Column.packets_per_second.value] = flow.packets_sent / (1 + flow.duration)
    out[Column.bytes_per_packet.value] = flow.bytes_sent / max(flow.packets_sent, 1)


@routine
def _write_conversation(out: np.ndarray, talk: Any) -> None:
    count = talk.totals[FLOWS]
    out[Column.flows.value] = count
    out[Column.span.value] = talk.latest_time - talk.since_time
    out[Column.flows_in_minute.value] = talk.in_minute
    out[Column.flows_in_hour.value] = talk.in_hour
    out[Column.active_minutes.value] = _bit_count(talk.minutes)
    out[Column.active_quarters.value] = _bit_count(talk.quarters)
    out[Column.gap.value] = math.exp(talk.log_gap) - _BURST if count > 1 else np.nan
    out[Column.gap_deviation.value] = talk.gap_deviation if count > 2 else np.nan
    out[Column.size_deviation.value] = talk.size_deviation if count > 1 else np.nan
    out[Column.reply_deviation.value] = talk.reply_deviation if count > 1 else np.nan
    out[Column.silent_share.value] = talk.silent
    out[Column.refused_share.value] = talk.refused
    out[Column.source_port_reuse.value] = talk.reuse
    out[Column.bytes_sent_in_hour.value] = talk.sent
    out[Column.upload_ratio.value] = (talk.sent + 100) / (talk.received + 100)
    out[Column.seconds_in_day.value] = talk.seconds


@routine
def _novelty(known: bool, history: float) -> float:
    return KNOWN if known else min(history, _MAX_HISTORY)


@routine
def _keys(flow: Any) -> tuple[np.uint64, np.uint64, np.uint64, np.uint64, np.uint64]:
    """Return the keys of a flow's conversation, pair, port, network and peer."""
    peer, service = mix(flow.peer[0], flow.peer[1]), np.int64(flow.protocol) << 16 | flow.port
    pair, network = mix(flow.identity, peer), mix(flow.identity, network_of(flow.peer))
    return mix(pair, service), pair, mix(flow.identity, service), network, peer


@routine
def _expect(memory: Memory, flow: Any, soon: bool) -> None:
    """Fetch ahead what a flow will need. Most of a new key's time is spent waiting for memory."""
    conversation, pair, port, network, peer = _keys(flow)
    expect(memory.hosts, flow.identity, soon)
    expect(memory.conversations, conversation, soon)
    expect(memory.pairs, pair, soon)
    expect(memory.ports, port, soon)
    expect(memory.networks, network, soon)
    expect(memory.peers, peer, soon)


@routine
def _outgoing(
    memory: Memory,
    host: Any,
    flow: Any,
    service: int,
    silent: bool,
    refused: bool,
    out: np.ndarray,
    note: Any,
) -> None:
    """Update the tables with a flow that a home host opened, and write its columns."""
    site, moment, failed = memory.site[0], note.moment, silent or refused
    note.conversation, note.pair, port_key, network_key, peer_key = _keys(flow)
    talk_entry = _recall(memory.conversations, note.conversation, moment)
    pair_entry = _recall(memory.pairs, note.pair, moment)
    port_entry = _recall(memory.ports, port_key, moment)
    network_entry = _recall(memory.networks, network_key, moment)
    peer_entry = claim(memory.peers, peer_key)
    talk, pair = memory.conversations.rows[talk_entry.row], memory.pairs.rows[pair_entry.row]
    port, network = memory.ports.rows[port_entry.row], memory.networks.rows[network_entry.row]
    peer, new_talk = memory.peers.rows[peer_entry.row], is_new(talk_entry)

    # A long connection is logged late, and is no newer than its start.
    started = min(moment, flow.time + site.clock.offset)
    history = max(started - host.first, 0.0) * (1 / HOUR)
    if new_talk:
        talk.trusted, talk.history = moment, history
    if is_new(pair_entry):
        pair.trusted, pair.history, pair.company = moment, history, host.company
        host.company, host.peers = host.company + (not failed), host.peers + (not failed)
        network.peers += not failed
        host.seen.new_peers += 1
    if is_new(pair_entry) or is_new(peer_entry):
        peer.hosts += 1
    if is_new(port_entry):
        port.history = history
    if is_new(network_entry):
        network.history = history
    if flow.scope == OUTBOUND and service != TIME and not failed:
        host.networks, network.answered = host.networks + 1 - network.answered, 1
        host.ports, port.answered = host.ports + 1 - port.answered, 1

    elapsed = _advance(talk_entry, talk, moment, not failed)
    afresh = new_talk or elapsed > HOUR
    if talk.last - elapsed < site.baseline_end <= moment:
        talk.totals[FLOWS] = 0  # An incident does not count the baseline's flows.
    _converse(talk, flow, elapsed, silent, refused)

    elapsed = _advance(pair_entry, pair, moment, not failed)
    pair.in_minute = pair.in_minute * _decay(elapsed, MINUTE) + 1
    pair.failed_ports = _flushed(pair.failed_ports * _decay(elapsed, 6 * HOUR)) + (
        afresh and failed
    )
    peer_entry.expiry = max(peer_entry.expiry, pair_entry.expiry)

    elapsed = _advance(port_entry, port, moment, not failed)
    slowly = _decay(elapsed, 6 * HOUR)
    port.peers_in_minute = _flushed(port.peers_in_minute * _decay(elapsed, MINUTE)) + afresh
    port.peers = _flushed(port.peers * slowly) + afresh
    port.failed_peers = _flushed(port.failed_peers * slowly) + (afresh and failed)
    port.in_hour = port.in_hour * _decay(elapsed, HOUR) + 1
    port.seconds = port.seconds * _decay(elapsed, DAY) + flow.duration
    _advance(network_entry, network, moment, not failed)

    known_talk, known_pair = talk.trusted < site.trusted_before, pair.trusted < site.trusted_before
    known_network = known_pair or network.first < pair.first - HOUR
    known_port = known_talk or port.first < talk.first - HOUR
    _write_conversation(out, talk)
    out[Column.host_share.value] = talk.in_hour / host.in_hour
    out[Column.peer_flows_in_minute.value] = pair.in_minute
    out[Column.peer_failed_ports.value] = pair.failed_ports
    out[Column.port_peers_in_minute.value] = port.peers_in_minute
    out[Column.port_failed_peers.value] = port.failed_peers
    out[Column.port_failed_share.value] = port.failed_peers / (1 + port.peers)
    out[Column.port_other_flows.value] = max(port.in_hour - 1.01 * talk.in_hour, 0)
    out[Column.port_other_seconds.value] = max(port.seconds - 1.01 * talk.seconds, 0)
    out[Column.conversation_novelty.value] = _novelty(known_talk, talk.history)
    out[Column.peer_novelty.value] = _novelty(known_pair, pair.history)
    out[Column.network_novelty.value] = _novelty(known_network, network.history)
    out[Column.port_novelty.value] = _novelty(known_port, port.history)
    out[Column.host_networks.value] = host.networks
    out[Column.host_ports.value] = host.ports
    out[Column.host_peers_in_hour.value] = host.peers
    out[Column.network_peers.value] = network.peers
    out[Column.company.value] = pair.company
    out[Column.other_hosts.value] = peer.hosts - 1

    for place in range(len(note.totals)):
        note.totals[place] = talk.totals[place]
    note.since_time, note.gap_squares = talk.since_time, talk.gap_squares
    note.history = KNOWN if known_pair else pair.history
    note.other_hosts, note.known = peer.hosts - 1, known_talk
    note.in_baseline = talk.first < site.baseline_end


@kernel
def enrich(
    flows: np.ndarray, memory: Memory, ports: np.ndarray, columns: np.ndarray, notes: np.ndarray
) -> int:
    """Take flows until an epoch ends, and return their number.

    Args:
        flows: (rows,) packed flows.
        memory: is updated.
        ports: a `services.port_table`.
        columns: (len(Column), at least rows) is written; NaN where a value does not exist.
        notes: (at least rows,) is written.
    """
    site = memory.site[0]
    clock = site.clock
    for row in range(len(flows)):
        _expect(memory, flows[min(row + 2 * _AHEAD, len(flows) - 1)], False)
        _expect(memory, flows[min(row + _AHEAD, len(flows) - 1)], True)
        flow, out, note = flows[row], columns[:, row], notes[row]
        site.scopes[flow.scope] += 1
        service = service_of(flow.protocol, flow.port, ports)
        _write_flow(out, flow, service)
        if flow.scope >= INBOUND:
            out[Column.flows.value :] = np.nan
        if flow.scope == UNUSABLE:
            continue
        end = flow.time + flow.duration
        note.moment = tick(clock, flow.time, end)
        note.clock, note.logged_time = clock.now + clock.offset, max(clock.now, end)
        if site.epoch_end == 0:
            site.first = note.clock
        if site.last_time == 0:
            site.first_time = flow.time
        site.first_time, site.last_time = min(site.first_time, flow.time), max(site.last_time, end)
        if flow.scope != FOREIGN:
            silent, refused = _failure(flow)
            note.failed = silent or refused
            host = _host(memory, flow, note.moment, silent or refused)
            if flow.scope != INBOUND:
                _outgoing(memory, host, flow, service, silent, refused, out, note)
        if note.clock >= site.epoch_end:
            return row + 1
    return len(flows)
