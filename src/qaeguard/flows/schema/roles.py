"""Whether a column is a feature, and if it is not, why."""

import re

from qaeguard.flows.schema import profile
from qaeguard.flows.schema.header import key
from qaeguard.flows.schema.labels import is_label_name, may_name_label
from qaeguard.flows.schema.layout import CATEGORY, NUMBER, TIME

# A column's role is a feature's kind, or a reason to leave it out, such as these.
A_TIME, AN_ADDRESS, A_SOURCE_PORT = "a time", "an address", "a source port"
AN_IDENTIFIER, A_LABEL, A_LIST = "an identifier", "a label", "a list or an object"
IDENTIFYING = (A_TIME, AN_ADDRESS, A_SOURCE_PORT, AN_IDENTIFIER)

_END = r"(src|source|dst|dest|destination|orig|resp|client|server|local|remote|s|d)"
_BY_NAME = {
    A_TIME: r"(.*_)?(timestamp|date|datetime|epoch|ts)(_(ms|us|ns|s|utc))?|[sl]?time|.*_at"
    r"|(.*_)?(start|end|first|last|frame|event|capture|unix)_?(time|seen)(_ms)?",
    AN_ADDRESS: rf"(.*_)?{_END}?_?(ip|ipv[46]|mac|oui|addr|address)|(ip|eth)_(src|dst)(_host)?"
    rf"|(.*_)?{_END}(_h|_?host)|(.*_)?(ip|mac)_{_END}|host(name)?|[sd]co",
    A_SOURCE_PORT: r"(.*_)?((src|source|orig|client|s)_?port|orig_p|src_pt|port_src)",
    AN_IDENTIFIER: r"(.*_)?(id|uid|uuid|guid)|(flow|row|record|session|conn)_?(id|no|num|number)"
    r"|index|idx|row|no|seq|unnamed(_\d+)?|index_level_\d+|capture|file(name)?|line"
    r"|sequence_?num(ber)?",
}
_BY_KIND = {
    TIME: A_TIME,
    profile.EPOCH: A_TIME,
    profile.ADDRESS: AN_ADDRESS,
    profile.IDENTIFIER: AN_IDENTIFIER,
    profile.SERIAL: AN_IDENTIFIER,
    profile.LABEL: A_LABEL,
    profile.PLACEHOLDER: A_LABEL,
    profile.NESTED_VALUES: A_LIST,
    NUMBER: NUMBER,
}
# Words that make a number a statistic, as in `flows_per_src_ip`, and not an address or an id.
_STATISTIC = re.compile(r"(.*_)?(p_.*|(per|count|ct|n|unique|distinct|same)(_.*)?)")
# Words that make a number a measurement, even if it only rises or is as large as a time.
_MEASUREMENT = re.compile(
    r"(.*_)?(duration|dur|elapsed|interval|latency|delay|jitter|rtt|iat|idle|active|bytes|bits"
    r"|packets|pkts|size|len|length|count|rate|throughput)(_.*)?"
)
NUMERIC_KINDS = (NUMBER, profile.EPOCH, profile.SERIAL)


def role_by_name(name: str, kind: str) -> str | None:
    """Give the reason that a column's name gives to leave it out, if any."""
    numeric = kind in NUMERIC_KINDS
    if is_label_name(name) and (numeric or not may_name_label(name)):
        return A_LABEL
    if numeric and _STATISTIC.fullmatch(key(name)):
        return None
    if not numeric and key(name) in ("source", "src", "destination", "dst", "dest"):
        return AN_ADDRESS
    return next((role for role, form in _BY_NAME.items() if re.fullmatch(form, key(name))), None)


def role_by_kind(name: str, kind: str) -> str:
    """Give the role of a column whose name says nothing against it."""
    if kind in NUMERIC_KINDS and _MEASUREMENT.fullmatch(key(name)):
        return NUMBER
    return _BY_KIND.get(kind, CATEGORY)
