"""The kernel that adds alarms up to incidents.

An alarm is one flow that a model flags, with a weight. Weights add up, and decay, in a *case*: one
conversation or, for behaviours that spread over many, one peer or one host. A case whose evidence
reaches 1 joins its host's open incident of the same behaviour, or opens one. From then on, every
flow of a strange conversation keeps its incident open, whether or not it raises an alarm.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from qaeguard.hosts.behaviours import ATTACK, BEACON, BEHAVIOURS, FLOOD, NEW_PEER, SCAN
from qaeguard.hosts.clock import HOUR, MINUTE
from qaeguard.hosts.enrichment import SILENCE, add_flow
from qaeguard.hosts.packing import MULTICAST
from qaeguard.hosts.records import FLOWS, PACKETS_SENT, TOTALS, record
from qaeguard.hosts.table import Table, claim, find, is_new, keep, mix, new_table
from qaeguard.quantum.jit import kernel, routine

MAX_OPEN = 4096
_DISPLACEMENT = 2.0  # With that many open, a case needs this much more evidence than the weakest.
TOP = 24  # The peers and the ports that an incident lists.
_FADING = 3 * HOUR  # The time constant of evidence.
_MEDIUM, _HIGH = 30.0, 1000.0  # The evidence from which an incident has these severities.
_CALM = 10 * MINUTE  # After a report, a higher severity waits this long, so as to come only once.
_FLOW_MODEL_VOTE = 1e-6  # A flow model's verdict names an incident only if nothing else does.
_NO_ALARM = -1  # In the place of a behaviour.
_CALLING = BEACON, NEW_PEER  # These differ only in degree, and share an incident.
# However sure the model is, a word such as "scan" is not true of fewer flows, nor "flood" of fewer
# packets. These can only hold an incident back.
_FEWEST_ALARMS = tuple(
    {"beacon": 4, "scan": 10, "brute-force": 5, "new-peer": 3}.get(name, 0) for name in BEHAVIOURS
)
_FEWEST_PACKETS = 200

ALARM = record(("row", "i8"), ("behaviour", "i8"), ("incident", "i8"), doubles="weight decision")
_VOTES = ("votes", "f8", len(BEHAVIOURS))
CASE = record(
    TOTALS,
    _VOTES,
    ("slot", "i8"),  # Of its incident, which is still open if the serial numbers match.
    ("serial", "i8"),
    doubles="evidence last first_time",
)
# The busiest case of an incident, which its evidence describes.
LEAD = record(
    TOTALS,
    ("peer", "u8", 2),
    ("service", "i8"),
    doubles="first_time last_time gap_squares history other_hosts whole in_baseline",
)
_RANKING = record(("keys", "u8", (TOP, 2)), ("flows", "f8", TOP), ("distinct", "i8"))
INCIDENT = record(
    TOTALS,
    _VOTES,
    ("serial", "i8"),  # 0 in a free slot.
    ("identity", "u8"),
    ("id", "u8"),
    ("host", "u8", 2),
    ("peers", _RANKING),
    ("services", _RANKING),  # A service is a protocol and a port.
    ("lead", LEAD),
    ("severity", "i8"),
    doubles="""evidence peak decision last ends reported escalation
        first_time detected_time last_time""",
)
_PEERS, _SERVICES = range(2)
_MEMBER = record(doubles="flows")
_COUNTED = record(TOTALS, doubles="latest last")  # `latest` numbers the last flow with an alarm.
_STATE = record(
    ("serial", "i8"),  # The last one given.
    ("slots", "i8"),  # How many were ever used.
    ("open", "i8"),
    ("opened", "i8"),  # The slot that was just opened, or −1.
    ("refused", "i8"),  # The alarms that found no room for an incident.
    ("weakest", "f8"),  # The least peak of evidence, when there was last no room.
    ("due", "f8"),  # No incident needs a report before this moment.
)


class Book(NamedTuple):
    """The open incidents and what feeds them.

    Attributes:
        incidents: (MAX_OPEN + 1,) by slot.
        members: the flows of each peer and each service of each incident, and the hosts that
            may have one.
        counted: what cases have counted of each conversation.
    """

    state: np.ndarray
    incidents: np.ndarray
    cases: Table
    members: Table
    counted: Table


def new_book() -> Book:
    """Return a book without incidents."""
    state = np.zeros(1, _STATE)
    state["opened"], state["due"] = -1, np.inf
    tables = new_table(CASE, 1 << 15), new_table(_MEMBER, 1 << 18), new_table(_COUNTED, 1 << 16)
    return Book(state, np.zeros(MAX_OPEN + 1, INCIDENT), *tables)


@routine
def _winner(votes: np.ndarray) -> int:
    best = 0
    for behaviour in range(len(votes)):
        best = behaviour if votes[behaviour] > votes[best] else best
    return best


@routine
def _is_open(book: Book, case: Any) -> bool:
    return case.serial > 0 and book.incidents[case.slot].serial == case.serial


@routine
def _case_key(book: Book, behaviour: int, flow: Any, note: Any, service: int) -> np.uint64:
    if behaviour == SCAN:
        return mix(flow.identity, -1)
    if behaviour == FLOOD:
        return note.pair
    if behaviour < ATTACK or _is_open(book, book.cases.rows[find(book.cases, note.conversation)]):
        return note.conversation
    return mix(mix(flow.identity, -behaviour), service)


@routine
def _member_key(incident: Any, kind: int, high: np.uint64, low: np.uint64) -> np.uint64:
    return mix(mix(2 * incident.serial + kind, high), low)


@routine
def _rank(
    book: Book,
    incident: Any,
    ranking: Any,
    kind: int,
    high: np.uint64,
    low: np.uint64,
    flows: float,
) -> None:
    """Count flows for a peer or a service, and keep the busiest in the ranking."""
    entry = claim(book.members, _member_key(incident, kind, high, low))
    new = is_new(entry)
    keep(entry, incident.ends)
    member = book.members.rows[entry.row]
    member.flows += flows
    least = 0
    for place in range(min(ranking.distinct, TOP)):
        if ranking.keys[place, 0] == high and ranking.keys[place, 1] == low:
            ranking.flows[place] += flows
            return
        least = place if ranking.flows[place] < ranking.flows[least] else least
    least = ranking.distinct if ranking.distinct < TOP else least
    ranking.distinct += new or ranking.distinct < TOP
    if member.flows > ranking.flows[least]:
        ranking.keys[least, 0], ranking.keys[least, 1] = high, low
        ranking.flows[least] = member.flows


@routine
def _belongs(book: Book, incident: Any, case: Any, flow: Any) -> bool:
    """Tell whether a case has an incident's behaviour, or is more of its traffic to a peer."""
    named, behaviour = _winner(incident.votes), _winner(case.votes)
    if named == behaviour or (named in _CALLING and behaviour in _CALLING):
        return True
    key = _member_key(incident, _PEERS, flow.peer[0], flow.peer[1])
    flows = book.members.rows[find(book.members, key)].flows
    if named == SCAN:  # Some of its probes look like something else. A command channel has more.
        return 2 * flows >= case.totals[FLOWS]
    return flows > 0 and behaviour != SCAN


@routine
def _slot_for(book: Book, case: Any, flow: Any, note: Any) -> int:
    """Return the open incident that a case belongs to, or open one; −1 if there is no room."""
    state, host_key = book.state[0], mix(flow.identity, 0)
    for slot in range(state.slots if find(book.members, host_key) else 0):
        incident = book.incidents[slot]
        if incident.identity == flow.identity and _belongs(book, incident, case, flow):
            return slot
    if state.open >= MAX_OPEN and case.evidence < _DISPLACEMENT * state.weakest:
        state.refused += 1
        return -1
    free = state.slots if state.open == state.slots else 0
    while book.incidents[free].serial:
        free += 1
    state.slots, state.open = max(state.slots, free + 1), state.open + 1
    state.serial, state.opened = state.serial + 1, free
    incident = book.incidents[free]
    incident.serial, incident.identity = state.serial, flow.identity
    incident.id = mix(
        mix(note.conversation, _winner(case.votes)), np.int64(note.logged_time * 1000)
    )
    incident.first_time, incident.detected_time = case.first_time, note.logged_time
    incident.last, incident.escalation = note.moment, np.inf
    return free


@routine
def _take_lead(lead: Any, case: Any, flow: Any, note: Any, service: int, whole: bool) -> None:
    for place in range(len(lead.totals)):
        lead.totals[place] = case.totals[place]
    same_peer = lead.peer[0] == flow.peer[0] and lead.peer[1] == flow.peer[1]
    latest = lead.last_time if same_peer and lead.service == service else 0.0  # Flows come late.
    lead.peer[0], lead.peer[1], lead.service = flow.peer[0], flow.peer[1], service
    lead.first_time, lead.last_time = case.first_time, max(latest, flow.time)
    lead.gap_squares, lead.history = note.gap_squares, note.history
    lead.other_hosts, lead.in_baseline = note.other_hosts, note.in_baseline
    lead.whole = whole and case.totals[FLOWS] == note.totals[FLOWS]


@routine
def _raise(book: Book, incident: Any, weight: float, note: Any, opening: bool) -> None:
    """Add evidence to an incident, and plan a report if it grows more severe."""
    elapsed, incident.last = max(note.moment - incident.last, 0.0), note.moment
    incident.evidence = incident.evidence * math.exp(-elapsed / _FADING) + weight
    incident.peak = max(incident.peak, incident.evidence)
    severity = np.int64(incident.peak >= _MEDIUM) + np.int64(incident.peak >= _HIGH)
    if severity > incident.severity and not opening:
        incident.escalation = min(incident.escalation, max(incident.reported + _CALM, note.clock))
        book.state[0].due = min(book.state[0].due, incident.escalation)
    incident.severity = severity


@routine
def _count(book: Book, flow: Any, note: Any, whole: bool, gain: np.ndarray) -> None:
    """Write the totals that an alarm brings and that no case has counted yet.

    They are its flow's or, if `whole`, also those of the earlier flows of its conversation.
    """
    entry = claim(book.counted, note.conversation)
    counted = book.counted.rows[entry.row]
    if note.totals[FLOWS] < counted.latest or (
        note.totals[FLOWS] == 1 and note.moment > counted.last
    ):
        book.counted.rows[entry.row] = book.counted.rows[0]  # The conversation has started again.
    keep(entry, note.moment + min(note.totals[FLOWS] * MINUTE, SILENCE))
    gain[:] = 0
    if whole:
        for place in range(len(gain)):
            gain[place] = note.totals[place] - counted.totals[place]
    elif note.totals[FLOWS] != counted.latest:  # Both models may flag one flow.
        add_flow(gain, flow, note.failed > 0)
    for place in range(len(gain)):
        counted.totals[place] += gain[place]
    counted.latest, counted.last = note.totals[FLOWS], note.moment


@routine
def _is_ripe(case: Any) -> bool:
    behaviour = _winner(case.votes)
    packets = max(case.totals[PACKETS_SENT], case.totals[FLOWS])
    enough = case.votes[behaviour] >= _FEWEST_ALARMS[behaviour]
    return case.evidence >= 1 and enough and (behaviour != FLOOD or packets >= _FEWEST_PACKETS)


@routine
def _add(
    book: Book,
    behaviour: int,
    weight: float,
    decision: float,
    flow: Any,
    note: Any,
    gain: np.ndarray,
) -> int:
    """Add one flow, and return the serial number of its incident or 0. `gain` is scratch space."""
    service = np.int64(flow.protocol) << 16 | flow.port
    key = _case_key(book, behaviour, flow, note, service)
    entry = claim(book.cases, key)
    case = book.cases.rows[entry.row]
    member = _is_open(book, case)
    if not member and (case.serial or note.moment - case.last > SILENCE + flow.duration):
        book.cases.rows[entry.row] = book.cases.rows[0]
    keep(entry, note.moment + (SILENCE if member else HOUR))

    # A strange conversation counts whole, with the flows before and between its alarms.
    whole = key == note.conversation and not note.known
    _count(book, flow, note, whole, gain)
    since = note.since_time if whole and gain[FLOWS] > 1 else flow.time
    case.first_time = min(case.first_time, since) if case.totals[FLOWS] else since
    for place in range(len(gain)):
        case.totals[place] += gain[place]
    vote = 0.0 if behaviour == _NO_ALARM else 1.0 if behaviour < ATTACK else _FLOW_MODEL_VOTE
    case.votes[behaviour] += vote
    elapsed, case.last = max(note.moment - case.last, 0.0), note.moment
    case.evidence = case.evidence * math.exp(-elapsed / _FADING) + weight
    if not member:
        slot = _slot_for(book, case, flow, note) if _is_ripe(case) else -1
        if slot < 0:
            return 0
        case.slot = slot
    incident = book.incidents[case.slot]
    case.serial = incident.serial
    if member:
        incident.votes[behaviour] += vote
    else:
        for place in range(len(case.votes)):
            incident.votes[place] += case.votes[place]
    for place in range(len(gain)):
        incident.totals[place] += gain[place] if member else case.totals[place]
    incident.host[0], incident.host[1] = flow.host[0], flow.host[1]
    incident.first_time = min(incident.first_time, case.first_time)
    incident.last_time = max(incident.last_time, flow.time + flow.duration)
    incident.ends = max(incident.ends, note.moment + SILENCE + flow.duration)
    host_entry = claim(book.members, mix(flow.identity, 0))
    keep(host_entry, incident.ends + SILENCE)
    incident.decision = max(incident.decision, decision)
    weight = weight if member else case.evidence
    _raise(book, incident, weight, note, book.state[0].opened >= 0)
    one_peer = key == note.conversation or key == note.pair
    flows = case.totals[FLOWS] if one_peer and not member else gain[FLOWS]
    _rank(book, incident, incident.peers, _PEERS, flow.peer[0], flow.peer[1], flows)
    flows = case.totals[FLOWS] if key == note.conversation and not member else gain[FLOWS]
    _rank(book, incident, incident.services, _SERVICES, np.uint64(0), np.uint64(service), flows)
    if case.totals[FLOWS] >= incident.lead.totals[FLOWS]:
        _take_lead(incident.lead, case, flow, note, service, whole)
    return incident.serial


@routine
def _goes_on(book: Book, flow: Any, note: Any) -> bool:
    """Tell whether a flow without an alarm is more of a strange conversation in an incident."""
    if book.state[0].open == 0 or flow.scope > MULTICAST or note.known:
        return False
    return _is_open(book, book.cases.rows[find(book.cases, note.conversation)])


@kernel
def accumulate(
    book: Book,
    alarms: np.ndarray,
    flows: np.ndarray,
    notes: np.ndarray,
    place: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add a batch's alarms, until an incident opens or a report may be due.

    Args:
        book: is updated.
        alarms: in the order of their rows. Each that joins an incident gets its serial number.
        flows: (rows,) the batch's.
        notes: (rows,) the batch's.
        place: (2,) the next row and the next alarm; they are moved on.
        scratch: room for one array of totals.
    """
    state = book.state[0]
    row, at = place[0], place[1]
    while row < len(flows) and state.opened < 0:
        flow, note = flows[row], notes[row]
        if flow.scope <= MULTICAST and note.clock >= state.due:
            break
        alarmed = at < len(alarms) and alarms[at].row == row
        if alarmed or _goes_on(book, flow, note):
            behaviour, weight, decision = _NO_ALARM, 0.0, 0.0
            if alarmed:
                alarm = alarms[at]
                behaviour, weight, decision = alarm.behaviour, alarm.weight, alarm.decision
            serial = _add(book, behaviour, weight, decision, flow, note, scratch)
            if alarmed:
                alarms[at].incident, at = serial, at + 1
        row += not (at < len(alarms) and alarms[at].row == row)
    place[0], place[1] = row, at
