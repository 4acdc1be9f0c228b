"""Reading names and leases from Zeek's dns, ssl and dhcp logs, and from Suricata's EVE events."""

import re

import numpy as np
import polars as pl

from qaeguard.flows.formats.delimited import count, parse_delimited
from qaeguard.flows.formats.jsonlines import parse_json
from qaeguard.flows.records import Tally
from qaeguard.flows.schema.header import NESTED, Header
from qaeguard.flows.schema.times import to_time
from qaeguard.hosts import addresses
from qaeguard.hosts.home import Home
from qaeguard.hosts.names import Sighting

_LONGEST_NAME = 253  # That of DNS. A longer one is dropped, since a part of it could pass a rule.
_LAST_TIME = 2.0**33

# Where each value can be. A slash opens one of EVE's nested objects.
_FIELDS = {
    "time": "ts timestamp",
    "source": "id.orig_h id_orig_h src_ip",
    "destination": "id.resp_h id_resp_h dest_ip",
    "source_port": "id.orig_p id_orig_p src_port",
    "destination_port": "id.resp_p id_resp_p dest_port",
    "query": "query dns/rrname",
    "queries": "dns/queries",
    "answers": "answers dns/rdata",
    "records": "dns/answers",
    "grouped_v4": "dns/grouped/A",
    "grouped_v6": "dns/grouped/AAAA",
    "server_name": "server_name tls/sni",
    "matches": "sni_matches_cert",
    "validation": "validation_status",
    "mac": "mac dhcp/client_mac",
    "leased": "assigned_addr assigned_ip dhcp/assigned_ip",
    "messages": "msg_types dhcp/dhcp_type",
    "host_name": "host_name dhcp/hostname",
    "source_mac": "orig_l2_addr ether/src_mac ether/src_macs",
}
_COLUMNS = {field: text.replace("/", NESTED).split(" ") for field, text in _FIELDS.items()}
_NAMING = ("answers", "rdata", "grouped", "server_name", "sni", "assigned_addr", "client_mac")
_LINKING = ("orig_l2_addr", "src_mac", "src_macs")
_HEADER = re.compile(rb"^#fields\t([^\r\n]*)", re.MULTILINE)
_MAC = r"(?i)((?:[0-9a-f]{2}:){5}[0-9a-f]{2})"

type _Records = tuple[pl.DataFrame, int]  # The sound ones, and the number of damaged lines.


def last_header(data: bytes) -> bytes:
    """Return the last `#fields` line in some lines of a log, which the next ones need, if any."""
    start = data.rfind(b"#fields\t")
    return data[start : data.find(b"\n", start) + 1] if start >= 0 else b""


def read_sightings(data: bytes, home: Home) -> tuple[list[Sighting], int]:
    """Return what some whole lines of a log say about addresses, and how many are damaged.

    Args:
        data: JSON lines, or Zeek's TSV from a `#fields` line on. Other records may be among them.
        home: only its addresses are leased, and only its resolvers confirm a name.
    """
    before, *sections = _HEADER.split(data) if b"#" in data else [data]
    tables = [_json_records(before), *map(_tsv_records, sections[::2], sections[1::2], strict=True)]
    sightings: list[Sighting] = []
    damaged = 0
    for records, rejected in filter(None, tables):
        damaged += rejected
        if records.height:
            sightings += map(Sighting._make, _sightings(records, home).iter_rows())
    return sightings, damaged


def sightings_in(data: bytes, home: Home) -> list[Sighting]:
    """Return only the sightings of `read_sightings`."""
    return read_sightings(data, home)[0]


def _records(parsed: tuple[pl.DataFrame, Tally], names: tuple[str, ...]) -> _Records:
    """Give parsed cells, which are named by their place, the names of `_FIELDS`."""
    (cells, tally), nothing = parsed, pl.lit(None, pl.String)
    fields = {
        field: pl.coalesce(*(str(names.index(c)) for c in columns if c in names), nothing)
        for field, columns in _COLUMNS.items()
    }
    records = cells.select("line", **fields)
    return records.with_columns(pl.exclude("line").str.strip_chars(" ")), tally.rejected


def _tsv_records(header: bytes, rows: bytes) -> _Records | None:
    names = tuple(header.decode(errors="replace").rstrip().split("\t"))
    if {*_NAMING, *_LINKING, "assigned_ip"}.isdisjoint(names):
        return None
    if not (rows := re.sub(rb"\n#.*", b"", rows).strip(b"\r\n")):
        return None
    rows += b"\n"
    used = [at for at, name in enumerate(names) if any(name in c for c in _COLUMNS.values())]
    layout = Header("zeek", names, nulls=("-", "(empty)"))
    return _records(parse_delimited("", rows, 1, count(rows, "\n"), layout, used), names)


def _json_records(data: bytes) -> _Records | None:
    naming, linking = ([f'"{key}"' for key in keys] for keys in (_NAMING, _LINKING))
    text = pl.Series([data.decode(errors="replace")])
    if not text.str.contains_any(naming + linking).item():
        return None
    lines = text.str.split("\n").explode()
    from_ipv6 = lines.str.contains(r'"(?:src_ip|id[._]orig_h)": ?"[0-9a-fA-F]+:')
    lines = lines.filter(
        lines.str.contains_any(naming) | (lines.str.contains_any(linking) & from_ipv6)
    )
    if lines.is_empty():
        return None
    objects = lines.str.replace(r"^[^{]+", "").str.join("\n").item()  # Syslog adds a prefix.
    names = tuple(column for columns in _COLUMNS.values() for column in columns)
    layout, used = Header("json", names), range(len(names))
    numbers = pl.int_range(len(lines), eager=True)
    return _records(parse_json("", objects.encode(), numbers, layout, used), names)


def _located(frame: pl.DataFrame, column: str, home: Home) -> pl.DataFrame:
    """Spell a column's addresses as flows do, null what is none, and add `{column}_at_home`."""
    words = addresses.parse(frame[column])
    valid = words[:, 0] != addresses.INVALID
    masks = home.masks
    at_home = ((words[:, None] & masks[:, 1]) == masks[:, 0]).all(axis=2).any(axis=1) & valid
    texts = frame[column].clone()
    if len(ipv6 := np.flatnonzero(valid & (words[:, 0] != 0))):
        texts.scatter(ipv6, addresses.texts_of(words[ipv6]))
    located = {column: texts.set(pl.Series(~valid), None), f"{column}_at_home": pl.Series(at_home)}
    return frame.with_columns(**located)


def _answers(records: pl.DataFrame) -> pl.DataFrame:
    """Return the names that DNS gave. Multicast DNS does not say which answer is to which name."""
    replying = pl.col("destination_port") != "53"  # Suricata may log an answer as from its server.
    listed = pl.concat_str(
        "answers",
        "grouped_v4",
        "grouped_v6",
        pl.col("records").str.extract_all(r'"rdata": ?"[0-9a-fA-F.:]+"').list.join(","),
        separator=",",
        ignore_nulls=True,
    )
    name = pl.coalesce("query", pl.col("queries").str.extract(r'"rrname": ?"([^"]+)"'))
    return (
        records.filter(name.is_not_null(), ~replying | (pl.col("source_port") == "53"))
        .select(
            "line",
            "time",
            confirmed=pl.col("source_at_home") & pl.col("destination_at_home"),
            address=listed.str.replace_all(r'"rdata":|["\[\] ]', "").str.split(","),
            name=name,
            asker=pl.when(replying).then("destination").otherwise("source"),
        )
        .explode("address")
        .filter(pl.col("address").str.contains(r"^[0-9a-fA-F.:]+$"))
    )


def _server_names(records: pl.DataFrame) -> pl.DataFrame:
    """Return the names that home hosts asked TLS servers for."""
    validated = pl.col("matches").is_in(["T", "true"]) & (pl.col("validation") == "ok")
    return records.filter(pl.col("server_name").is_not_null(), "source_at_home").select(
        "line",
        "time",
        confirmed=validated.fill_null(False),
        address="destination",
        name="server_name",
        asker="source",
    )


def _names(records: pl.DataFrame, home: Home) -> pl.DataFrame:
    """Return the latest sighting of each name of each address."""
    names = _located(pl.concat([_answers(records), _server_names(records)]), "address", home)
    return (
        names.with_columns(pl.col("name").str.to_lowercase().str.strip_suffix("."))
        .drop_nulls(["address", "asker"])
        .filter(pl.col("name").str.len_bytes().is_between(1, _LONGEST_NAME))
        .sort("time", "asker")
        .unique(["address", "name", "confirmed"], keep="last", maintain_order=True)
        .with_columns(
            kind=pl.when("confirmed").then(pl.lit("confirmed")).otherwise(pl.lit("unconfirmed"))
        )
    )


def _leases(records: pl.DataFrame, home: Home) -> pl.DataFrame:
    """Return the leases that a server granted, and the names that machines gave themselves."""
    granted = pl.col("messages").str.contains(r"(?i)\back\b").fill_null(True)
    mac = pl.col("mac").str.extract(f"^{_MAC}$").str.to_lowercase()
    leases = _located(records.filter(mac.is_not_null()), "leased", home).select(
        "line",
        "time",
        kind=pl.lit("lease"),
        address=pl.when(granted, "leased_at_home").then("leased"),
        name=pl.col("host_name").str.head(_LONGEST_NAME),
        mac=mac,
    )
    return leases.filter(pl.col("address").is_not_null() | pl.col("name").is_not_null())


def _links(records: pl.DataFrame) -> pl.DataFrame:
    """Return the MACs of the home network's IPv6 addresses."""
    mac = pl.col("source_mac").str.extract(_MAC).str.to_lowercase()
    return (
        records.filter("source_at_home", pl.col("source").str.contains(":"), mac.is_not_null())
        .select("line", "time", kind=pl.lit("link"), address="source", mac=mac)
        .unique("address", keep="last", maintain_order=True)
    )


def _sightings(records: pl.DataFrame, home: Home) -> pl.DataFrame:
    records = records.with_columns(time=to_time(records["time"]))
    records = records.filter(pl.col("time").is_between(0, _LAST_TIME, closed="left"))
    records = _located(_located(records, "source", home), "destination", home)
    kinds = _names(records, home), _leases(records, home), _links(records)
    sightings = pl.concat(kinds, how="diagonal").sort("line", maintain_order=True)
    return sightings.select(Sighting._fields)
