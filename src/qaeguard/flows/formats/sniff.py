"""Recognising a text file by its first lines."""

import csv
import re
import shlex
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from qaeguard.flows.formats.delimited import LABEL_GAP
from qaeguard.flows.formats.jsonlines import (
    ARRAY,
    SYSLOG,
    as_cells,
    flat_object,
    one_a_line,
    with_keys,
)
from qaeguard.flows.formats.sample import SAMPLE_BYTES, examine, examine_text
from qaeguard.flows.formats.text import as_utf8
from qaeguard.flows.records import NotFlowsError, OtherLogError, ReadOptions
from qaeguard.flows.schema.header import MAX_COLUMNS, NESTED, Header, key
from qaeguard.flows.schema.labels import LABEL_NAMES
from qaeguard.flows.schema.profile import NESTED_VALUES
from qaeguard.flows.schema.sensors import SURICATA, argus, kdd, recognise, zeek

# The header must be among this many lines.
HEAD_LINES = 200
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)
_PROTOCOLS = ("tcp", "udp", "icmp")
_NFCAPD_MAGIC = b"\x0c\xa5"
# Keys that, beside `ts`, only Zeek's other logs have.
_OTHER_ZEEK_KEYS = {"id_orig_h", "fuid", "uids", "ts_delta", "gaps", "peer_address", "pkts_proc"}
_OTHER_ZEEK_KEYS |= {"analyzer_name", "certificate_serial", "software_type", "metric_type"}
_OTHER_ZEEK_KEYS |= {"msg_types", "assigned_addr"}


def refuse_binary(file: str, start: bytes) -> None:
    """Refuse a file whose first bytes are not text, with advice where its format is known."""
    if start.startswith(_NFCAPD_MAGIC):
        raise NotFlowsError(
            f"{file} is in nfcapd's binary format; convert it with: "
            f"TZ=UTC nfdump -r {shlex.quote(file)} -o json > flows.json"
        )
    if start[:512].lstrip(b"\0").count(b"\0") > 3:
        raise NotFlowsError(f"{file} is not text, Parquet or a capture; save it as UTF-8 CSV")


def sniff(
    file: str, data: bytes, options: ReadOptions, *, final: bool
) -> tuple[Header, int] | None:
    """Give the header of the whole lines `data`, and the number of lines before the first row.

    None means that more lines are needed; `final` says that none will come.
    """
    refuse_binary(file, data)
    sample = data[: data.find(b"\n", SAMPLE_BYTES) + 1 or None]
    sample = as_utf8(sample, options.chosen.text_encoding)[0]
    head = [line.decode().rstrip("\r") for line in sample.split(b"\n", HEAD_LINES)]
    head = head[:-1]
    start = next((line.strip() for line in head if line.strip()), None)
    if start is None:
        return None
    if any(line.startswith(("#separator ", "#fields\t")) for line in head[:10]):
        at = next(i for i, line in enumerate(head) if line.startswith(("#separator", "#fields")))
        if not any(line.count("\t") > 10 for line in head[:at]):
            return Header("zeek"), at
    if start.startswith(">== Total =="):  # zeekctl's conn-summary.
        raise OtherLogError(file)
    if (framing := _json_framing(head)) is not None:
        if framing == ARRAY and not final and b"\n}" not in sample:
            return None
        return _sniff_json(file, one_a_line(sample, framing)[0], framing, options), 0
    if final and re.fullmatch(rb"\s*\[\s*(No matching flows\s*)?\]\s*", sample):
        return None
    if re.match(r'\[\s*(\{|$)|\{\s*("|$)', start):
        found = None
        problem = "is JSON, but not one object a line; convert it with: jq -c '.[]'"
    elif any(line.lower().startswith("@relation") for line in head):
        found, problem = _sniff_arff(sample), "is ARFF without a @data line"
    else:
        found = _sniff_csv(head)
        problem = "has no header of column names, and is in no known layout"
    if found is not None:
        header, skip = found
        rows = sample.split(b"\n", skip)[-1]
        if rows.strip() or final:
            return examine_text(header, rows), skip
    elif final or len(head) >= HEAD_LINES or len(data) > SAMPLE_BYTES:
        raise NotFlowsError(f"{file} {problem}")
    return None


def zeek_directive(header: Header, line: str) -> Header:
    """Apply one of the lines that start with # in a Zeek log."""
    if found := re.match(r"#separator (?:\\x([0-7][0-9a-fA-F])|([!-~]))", line):
        return Header("zeek", separator=found[2] or chr(int(found[1], 16)))
    name, *values = line.replace(LABEL_GAP, header.separator).strip().split(header.separator)
    if name == "#fields":
        return replace(header, names=tuple(value.strip() for value in values))
    if name == "#path" and values:
        return replace(header, log=values[0])
    if name == "#unset_field" and values:
        return replace(header, nulls=(values[0],))
    return header


def split_names(line: str, separator: str) -> list[str]:
    """Split one line of CSV into trimmed cells."""
    if "tunnel_parents" + LABEL_GAP in line or re.search(" {3}(?i:benign|malicious) {3}", line):
        line = line.replace(LABEL_GAP, separator)
    line = line.lstrip("\ufeff").replace("\r", "")
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _sniff_csv(head: list[str]) -> tuple[Header, int] | None:
    def table(separator: str) -> tuple[int, int, str, dict[int, list[str]]]:
        rows = {i: split_names(line, separator) for i, line in enumerate(head) if separator in line}
        widths = Counter(len(row) for row in rows.values() if len(row) > 1 and any(row))
        agreeing, width = max(((n, width) for width, n in widths.items()), default=(0, 0))
        return agreeing, width, separator, rows

    _, width, separator, rows = max(map(table, ",\t;|"), key=lambda found: found[:2])
    candidates = []
    for at, row in rows.items():
        filled = [cell for cell in row if cell]
        numbers = [cell for cell in filled if _NUMBER.fullmatch(cell)]
        if 2 * len(filled) <= width and not (numbers and len(row) == width > 2 * len(numbers) > 4):
            continue  # A title, or a row of empty cells.
        # pandas names columns 0, 1, 2, ...
        if not numbers or (len(numbers) > 2 and numbers == list(map(str, range(len(numbers))))):
            # The first of the fullest rows is the header; an index column may have no name.
            candidates.append((min(len(filled) + (not row[0]), width), -at))
        elif len(row) == width:
            if not candidates and (known := _headerless(row)):
                syntax = "zeek" if separator == "\t" and known[0] == "ts" else "csv"
                return Header(syntax, known, separator=separator), 0
            break
    if not candidates:
        return None
    at = -max(candidates)[1]
    names = rows[at]
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) == width - 1 and all(not row[-1] for row in rows.values() if len(row) == width):
        names.append("")
    names[0] = names[0].removeprefix("#").strip() or names[0]
    return Header("csv", tuple(names), separator=separator, marker=head[at]), at + 1


def _headerless(row: list[str]) -> tuple[str, ...] | None:
    """Name the columns of the layouts that come without a header."""
    if 41 <= len(row) <= 44 and row[1].lower() in _PROTOCOLS:
        return (*kdd.COLUMNS, "label", "difficulty", "")[: len(row)]
    if len(row) == len(argus.BOT_IOT_COLUMNS) and row[0].isdigit() and row[32] in ("0", "1"):
        return argus.BOT_IOT_COLUMNS
    transports = (*_PROTOCOLS, "unknown_transport")
    if len(row) >= len(zeek.COLUMNS) and row[1].startswith("C") and row[6] in transports:
        names, extra = zeek.COLUMNS, row[len(zeek.COLUMNS) :]
        if extra and extra[0].isdigit():
            names, extra = (*names, "ip_proto"), extra[1:]
        labelled = len(extra) == 2 and extra[0].lower() in ("benign", "malicious")
        return names + (("label", "detailed-label") if labelled else ("",) * len(extra))
    return None


def _sniff_arff(sample: bytes) -> tuple[Header, int] | None:
    names = []
    for at, line in enumerate(sample.decode(errors="replace").split("\n")):
        if found := re.match(r"""\s*@attribute\s+(?:'(.*?)'|"(.*?)"|(\S+))""", line, re.IGNORECASE):
            names.append(found[1] or found[2] or found[3] or "")
        elif line.strip().lower() == "@data" and names:
            return Header("arff", tuple(names), separator=","), at + 1
    return None


def _json_framing(head: list[str]) -> str | None:
    """Say how the lines set JSON objects out, as `Header.framing` does; None if they do not."""
    lines = [line.rstrip() for line in head if line.strip()]
    if lines[:2] == ["[", "{"] or lines[0] == "{":
        return ARRAY
    objects = (line for line in lines[:10] if line.lstrip().startswith("{"))
    if lines[0].strip() != "[" and any(flat_object(line) is not None for line in objects):
        return ""
    for line in lines:
        start = line.find("{")
        is_message = start > 0 and re.search(r"\d\d:\d\d:\d\d|^<\d+>|: $", line[:start])
        record = flat_object(line[start:]) if is_message else None
        if record and (_is_eve(record) or not recognise(record).is_table):
            return SYSLOG
    return None


def _is_eve(record: dict[str, Any]) -> bool:
    """Tell Suricata's events, each of which has an object named for its type, or for its flow."""
    objects = {name.partition(NESTED)[0] for name in record if NESTED in name}
    is_event = "timestamp" in record and isinstance(kind := record.get("event_type"), str)
    return is_event and bool(objects & {kind, "flow"})


def _is_other_zeek_log(keys: set[str], sensor: str | None) -> bool:
    if sensor == "zeek":
        return recognise(keys).is_table and keys.isdisjoint(("orig_bytes", "orig_pkts"))
    is_plain = sensor != "table" and keys.isdisjoint(LABEL_NAMES)
    has_message = "message" in keys and not keys.isdisjoint(("node", "level", "ev"))
    return is_plain and (has_message or not keys.isdisjoint(_OTHER_ZEEK_KEYS))


def with_sparse_keys(header: Header) -> Header:
    """Add the columns that a sensor leaves out of its JSON while they are unset."""
    layout = recognise(header.names)
    seen = {layout.canonical(name) for name in header.names}
    if layout is zeek.ZEEK and not {"proto", "conn_state"} <= seen:
        return header  # Zeek always writes these two, so a user has edited this file.
    nested = layout is not zeek.ZEEK and any(NESTED in name for name in header.names)
    unseen = (name for name in layout.sparse if layout.canonical(name) not in seen)
    return with_keys(header, (name.replace(".", NESTED) if nested else name for name in unseen))


def _sniff_json(file: str, sample: bytes, framing: str, options: ReadOptions) -> Header:
    """Find the columns of objects that are set out one a line."""
    lines, sensor = sample.split(b"\n"), options.expect[0] if options.expect else None
    records = [record for line in lines[:HEAD_LINES] if (record := flat_object(line))]
    names = tuple(dict.fromkeys(name for record in records for name in record))
    keys = {key(name) for name in names}
    header = Header("json", names, framing=framing)
    if any(map(_is_eve, records)) or (sensor == "suricata" and "event_type" in keys):
        flows = [record for record in records if record.get("event_type") == "flow"]
        own = {name for record in flows for name in record} | (keys & {"community_id", "label"})
        known = (name.replace(".", NESTED) for name in SURICATA.sparse)
        return replace(header, names=tuple(dict.fromkeys([*known, *sorted(own)])))
    is_conn = "conn_state" in keys and keys & {"id_orig_h", "orig_pkts"}
    if is_conn or (sensor == "zeek" and {"ts", "path"} <= keys):
        if not is_conn or "proto" in keys:
            header = with_keys(header, (n for n in zeek.COLUMNS[1:] if key(n) not in keys))
        # Zeek's JSON does not say which log it is, and the interim ones have the same keys.
        log = Path(file).name.partition(".")[0]
        header = replace(header, log=log if log in zeek.INTERIM_LOGS else "")
    elif "ts" in keys and _is_other_zeek_log(keys, sensor):
        raise OtherLogError(file)
    elif recognise(names).is_table:
        records += [record for line in lines[HEAD_LINES:] if (record := flat_object(line))]
        header = with_keys(header, (name for record in records for name in record))
    if not header.names:
        raise NotFlowsError(f"{file} is JSON, but not one object a line; convert it with: jq -c .")
    if len(header.names) > MAX_COLUMNS:
        return header
    header = with_sparse_keys(header)
    header = examine(header, as_cells(records, header.names))
    nested = {n for record in records for n, v in record.items() if isinstance(v, list | dict)}
    kinds = zip(header.names, header.kinds, strict=True)
    return replace(header, kinds=tuple(NESTED_VALUES if n in nested else k for n, k in kinds))
