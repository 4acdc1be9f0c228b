"""Argus, as its client `ra` prints it and as Bot-IoT has it."""

import polars as pl

from qaeguard.flows.schema.connections import IS_ICMP
from qaeguard.flows.schema.layout import (
    ETHERNET_HEADER,
    Layout,
    aliases,
    canonical_columns,
    ip_bytes,
    kinds,
    words,
)
from qaeguard.flows.schema.protocols import ICMP

BOT_IOT_COLUMNS = words("""pkSeqID stime flgs proto saddr sport daddr dport pkts bytes state ltime
    seq dur mean stddev smac dmac sum min max soui doui sco dco spkts dpkts sbytes dbytes rate srate
    drate attack category subcategory""")

# For ICMP the source port holds the code and the type, and the other port an echo's id. For
# ICMPv6 the two ports are the type and the code.
_icmp_type = pl.col("src_port") % 256
_icmp_code = pl.when(pl.col("proto") == ICMP).then(pl.col("src_port") // 256).otherwise("dest_port")

# Many files have only the totals and the source's bytes. The packets can then be divided only if
# nothing answered, and the Ethernet headers are shared out by bytes.
_answer = pl.col("bytes") - pl.col("sbytes")
_ip_share = (1 - ETHERNET_HEADER * pl.col("pkts") / pl.col("bytes")).fill_nan(0).clip(0, 1)

ARGUS = Layout(
    "argus",
    signatures=(
        (4, "pkseqid flgs saddr daddr srate drate stddev state_number sbytes"),
        (4, "starttime srcaddr dstaddr totpkts totbytes srcbytes"),
    ),
    features=kinds(
        words("""dest_port proto flgs state state_number pkts bytes dur mean stddev sum min max
            spkts dpkts sbytes dbytes rate srate drate"""),
        categories="proto flgs state state_number",
    ),
    aliases=aliases(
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
    connections=canonical_columns(
        duration="dur",
        icmp_type=_icmp_type,
        icmp_code=_icmp_code,
        src_packets=pl.coalesce("spkts", pl.when(_answer == 0).then("pkts")),
        dest_packets=pl.coalesce(
            "dpkts", pl.col("pkts") - pl.col("spkts"), pl.when(_answer == 0).then(0)
        ),
        src_bytes=pl.coalesce(ip_bytes("sbytes", "spkts"), (pl.col("sbytes") * _ip_share).round()),
        dest_bytes=pl.coalesce(ip_bytes("dbytes", "dpkts"), (_answer * _ip_share).round()),
    ),
    identity={
        "src_port": pl.when(IS_ICMP).then(_icmp_type),
        "dest_port": pl.when(IS_ICMP).then(_icmp_code),
    },
    cleaning={"proto": str.lower, "state": str.upper},
    is_flow={"proto": pl.col("proto").ne_missing("man")},
    open=True,
    time_advice="export them with ra -u",
)
