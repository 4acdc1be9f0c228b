"""The columns of each known sensor, under the names that `header.key` gives."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import polars as pl

from qaeguard.flows.schema.header import NESTED, key

NUMBER, CATEGORY = "number", "category"


@dataclass(frozen=True)
class Layout:
    """A sensor's columns.

    Attributes:
        sensor: The name that a model remembers.
        features: Each known feature's type.
        aliases: The canonical name of each column that files spell otherwise.
        open: Whether other columns are features too, for sensors whose columns users choose.
    """

    sensor: str
    features: Mapping[str, str] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    open: bool = False
    connections: Mapping[str, pl.Expr] = field(default_factory=dict)

    def canonical(self, name: str) -> str:
        """Give the name under which a file's column is known."""
        if self.sensor == "table":
            return name.replace(NESTED, ".").strip()
        return self.aliases.get(key(name), key(name))


def _typed(names: Iterable[str], categories: str) -> dict[str, str]:
    return {name: CATEGORY if name in categories.split() else NUMBER for name in names}


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _aliases(**spellings: str) -> dict[str, str]:
    return {alias: name for name, aliases in spellings.items() for alias in aliases.split()}


def _plain(**more: pl.Expr) -> dict[str, pl.Expr]:
    return {n: pl.col(n) for n in _words("time src_ip dest_ip src_port dest_port proto")} | more


IDENTITY = _words("time flow_id src_ip src_port dest_ip dest_port proto community_id capture")

# Categories that sensors write in one letter case. In others, such as `history`, case has meaning.
CASES = {
    **{(sensor, "proto"): str.lower for sensor in ("zeek", "argus", "suricata", "cicflowmeter")},
    ("zeek", "service"): str.lower,
    ("zeek", "conn_state"): str.upper,
    ("kdd", "protocol_type"): str.lower,
    ("kdd", "flag"): str.upper,
    ("argus", "state"): str.upper,
}

ZEEK_COLUMNS = _words("""ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration
    orig_bytes resp_bytes conn_state local_orig local_resp missed_bytes history orig_pkts
    orig_ip_bytes resp_pkts resp_ip_bytes tunnel_parents""")
ZEEK = Layout(
    "zeek",
    _typed(
        _words("""dest_port proto service duration orig_bytes resp_bytes conn_state missed_bytes
            history orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes"""),
        "proto service conn_state history",
    ),
    _aliases(
        time="ts timestamp",
        flow_id="uid",
        src_ip="id_orig_h",
        src_port="id_orig_p",
        dest_ip="id_resp_h",
        dest_port="id_resp_p",
    ),
    connections=_plain(
        duration=pl.col("duration"),
        icmp_type=pl.col("src_port"),
        icmp_code=pl.col("dest_port"),
        src_packets=pl.col("orig_pkts"),
        dest_packets=pl.col("resp_pkts"),
        src_bytes=pl.col("orig_ip_bytes"),
        dest_bytes=pl.col("resp_ip_bytes"),
    ),
)

KDD_COLUMNS = _words("""duration protocol_type service flag src_bytes dst_bytes land wrong_fragment
    urgent hot num_failed_logins logged_in num_compromised root_shell su_attempted num_root
    num_file_creations num_shells num_access_files num_outbound_cmds is_host_login is_guest_login
    count srv_count serror_rate srv_serror_rate rerror_rate srv_rerror_rate same_srv_rate
    diff_srv_rate srv_diff_host_rate dst_host_count dst_host_srv_count dst_host_same_srv_rate
    dst_host_diff_srv_rate dst_host_same_src_port_rate dst_host_srv_diff_host_rate
    dst_host_serror_rate dst_host_srv_serror_rate dst_host_rerror_rate dst_host_srv_rerror_rate""")
KDD = Layout("kdd", _typed(KDD_COLUMNS, "protocol_type service flag"))

BOT_IOT_COLUMNS = _words("""pkSeqID stime flgs proto saddr sport daddr dport pkts bytes state ltime
    seq dur mean stddev smac dmac sum min max soui doui sco dco spkts dpkts sbytes dbytes rate srate
    drate attack category subcategory""")
ARGUS = Layout(
    "argus",
    _typed(
        _words("""dest_port proto flgs state state_number pkts bytes dur mean stddev sum min max
            spkts dpkts sbytes dbytes rate srate drate"""),
        "proto flgs state state_number",
    ),
    _aliases(
        time="stime starttime",
        flow_id="pkseqid",
        src_ip="saddr srcaddr",
        src_port="sport",
        dest_ip="daddr dstaddr",
        dest_port="dport",
        ltime="lasttime",
        pkts="totpkts",
        bytes="totbytes",
        spkts="srcpkts",
        dpkts="dstpkts",
        sbytes="srcbytes",
        dbytes="dstbytes",
        srate="srcrate",
        drate="dstrate",
    ),
    connections=_plain(
        duration=pl.col("dur"),
        icmp_type=pl.col("src_port") % 256,
        icmp_code=pl.col("src_port") // 256,
        src_packets=pl.col("spkts"),
        dest_packets=pl.col("dpkts"),
        src_bytes=pl.col("sbytes") - 14 * pl.col("spkts"),
        dest_bytes=pl.col("dbytes") - 14 * pl.col("dpkts"),
    ),
    open=True,
)

_EVE_COUNTS = _words("pkts_toserver pkts_toclient bytes_toserver bytes_toclient state reason")
_EVE_TCP = _words("tcp_flags_ts tcp_flags_tc")
EVE_COLUMNS = (
    *_words("event_type flow_id src_ip src_port dest_ip dest_port proto app_proto"),
    *(f"flow{NESTED}{name}" for name in ("start", "end", *_EVE_COUNTS)),
    *(f"tcp{NESTED}{name}" for name in _EVE_TCP),
)
SURICATA = Layout(
    "suricata",
    _typed(
        ("dest_port", "proto", "app_proto", "duration", *_EVE_COUNTS, *_EVE_TCP),
        "proto app_proto state reason tcp_flags_ts tcp_flags_tc",
    ),
    # `duration` is read from the flow's end; its start is then subtracted.
    {"flow_start": "time", "flow_end": "duration"}
    | {f"flow_{name}": name for name in _EVE_COUNTS}
    | {f"tcp_{name}": name for name in _EVE_TCP},
    connections=_plain(
        duration=pl.col("duration") - pl.col("time"),
        src_packets=pl.col("pkts_toserver"),
        dest_packets=pl.col("pkts_toclient"),
        src_bytes=pl.col("bytes_toserver") - 14 * pl.col("pkts_toserver"),
        dest_bytes=pl.col("bytes_toclient") - 14 * pl.col("pkts_toclient"),
    ),
)

CICFLOWMETER = Layout(
    "cicflowmeter",
    _typed(_words("dest_port proto flow_duration flow_bytes_s flow_packets_s"), "proto"),
    _aliases(
        time="timestamp",
        src_ip="source_ip",
        src_port="source_port",
        dest_ip="destination_ip dst_ip",
        dest_port="destination_port dst_port",
        proto="protocol",
    ),
    open=True,
)

NFSTREAM = Layout(
    "nfstream",
    _typed(
        (
            *_words("dest_port proto application_name bidirectional_duration_ms"),
            *(
                f"{way}_{measure}"
                for way in ("src2dst", "dst2src")
                for measure in _words("""packets bytes duration_ms mean_ps stddev_ps max_ps
                    mean_piat_ms stddev_piat_ms syn_packets ack_packets psh_packets rst_packets
                    fin_packets""")
            ),
        ),
        "proto application_name",
    ),
    _aliases(
        time="bidirectional_first_seen_ms",
        flow_id="id",
        dest_ip="dst_ip",
        dest_port="dst_port",
        proto="protocol",
    ),
)

TABLE = Layout("table", open=True)

# A layout is recognised by this many of these columns, so that a file which lacks one of them is
# still known for what it is, and the error can name the column.
_SIGNATURES = (
    (ZEEK, 4, "orig_bytes resp_bytes conn_state history orig_pkts resp_pkts orig_ip_bytes"),
    (KDD, 36, " ".join(KDD_COLUMNS)),
    (SURICATA, 3, "event_type flow_pkts_toserver flow_bytes_toserver flow_start"),
    (NFSTREAM, 3, "src2dst_packets dst2src_packets src2dst_bytes bidirectional_duration_ms"),
    (CICFLOWMETER, 4, "flow_duration flow_iat_mean flow_iat_std fwd_iat_mean bwd_iat_mean"),
    (ARGUS, 4, "pkseqid flgs saddr daddr srate drate stddev state_number sbytes"),
    (ARGUS, 4, "starttime srcaddr dstaddr totpkts totbytes srcbytes"),
)


def recognise(names: Iterable[str]) -> Layout:
    """Tell from its columns which sensor wrote a file."""
    keys = {key(name) for name in names}
    for layout, needed, signature in _SIGNATURES:
        if len(keys.intersection(signature.split())) >= needed:
            return layout
    return TABLE
