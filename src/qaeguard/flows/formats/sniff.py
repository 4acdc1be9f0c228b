"""Recognising a text file by its first lines."""

import csv
import re
from collections import Counter
from dataclasses import replace

from qaeguard.flows.formats.delimited import LABEL_GAP
from qaeguard.flows.formats.jsonlines import as_cells, flat_object
from qaeguard.flows.formats.sample import SAMPLE_BYTES, examine, examine_text
from qaeguard.flows.records import NotFlowsError, OtherLogError
from qaeguard.flows.schema.header import MAX_COLUMNS, Header, key
from qaeguard.flows.schema.layouts import (
    BOT_IOT_COLUMNS,
    EVE_COLUMNS,
    KDD_COLUMNS,
    ZEEK_COLUMNS,
)

# The header must be among this many lines.
HEAD_LINES = 200
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)
_PROTOCOLS = ("tcp", "udp", "icmp")


def sniff(file: str, data: bytes, sensor: str | None, *, final: bool) -> tuple[Header, int] | None:
    """Give the header of the whole lines `data`, and the number of lines before the first row.

    None means that more lines are needed; `final` says that none will come. `sensor` is the one
    that is expected, if any.
    """
    sample = data[: data.find(b"\n", SAMPLE_BYTES) + 1 or None]
    if sample[:512].lstrip(b"\0").count(b"\0") > 3:
        raise NotFlowsError(f"{file} is not UTF-8 text, Parquet or a capture; save it as UTF-8 CSV")
    head = [line.decode(errors="replace").rstrip("\r") for line in sample.split(b"\n", HEAD_LINES)]
    head = head[:-1]
    start = next((line.strip() for line in head if line.strip()), None)
    if start is None:
        return None
    if any(line.startswith(("#separator ", "#fields\t")) for line in head[:10]):
        at = next(i for i, line in enumerate(head) if line.startswith(("#separator", "#fields")))
        if not any(line.count("\t") > 10 for line in head[:at]):
            return Header("zeek"), at
    objects = (line for line in head[:10] if line.lstrip().startswith("{"))
    if start != "[" and any(flat_object(line) is not None for line in objects):
        return _sniff_json(file, sample, head, sensor), 0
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
        return (*KDD_COLUMNS, "label", "difficulty", "")[: len(row)]
    if len(row) == len(BOT_IOT_COLUMNS) and row[0].isdigit() and row[32] in ("0", "1"):
        return BOT_IOT_COLUMNS
    if len(row) >= len(ZEEK_COLUMNS) and row[1].startswith("C") and row[6] in _PROTOCOLS:
        extra = row[len(ZEEK_COLUMNS) :]
        labelled = len(extra) == 2 and extra[0].lower() in ("benign", "malicious")
        return ZEEK_COLUMNS + (("label", "detailed-label") if labelled else ("",) * len(extra))
    return None


def _sniff_arff(sample: bytes) -> tuple[Header, int] | None:
    names = []
    for at, line in enumerate(sample.decode(errors="replace").split("\n")):
        if found := re.match(r"""\s*@attribute\s+(?:'(.*?)'|"(.*?)"|(\S+))""", line, re.IGNORECASE):
            names.append(found[1] or found[2] or found[3] or "")
        elif line.strip().lower() == "@data" and names:
            return Header("arff", tuple(names), separator=","), at + 1
    return None


def _sniff_json(file: str, sample: bytes, head: list[str], sensor: str | None) -> Header:
    records = [record for line in head if (record := flat_object(line))]
    names = tuple(dict.fromkeys(name for record in records for name in record))
    keys = {key(name) for name in names}
    if {"event_type", "timestamp"} <= keys and (
        keys & {"flow_id", "stats_uptime"} or sensor == "suricata" or "eve" in file
    ):
        flows = [record for record in records if record.get("event_type") == "flow"]
        own = {name for record in flows for name in record} | (keys & {"community_id", "label"})
        return Header("json", tuple(dict.fromkeys([*EVE_COLUMNS, *sorted(own)])))
    if ("conn_state" in keys and keys & {"id_orig_h", "orig_pkts"}) or (
        sensor == "zeek" and {"ts", "path"} <= keys
    ):
        # Zeek leaves unset fields out, so a column may be in no line yet.
        unseen = (name for name in ZEEK_COLUMNS[1:] if key(name) not in keys)
        epoch = not any(isinstance(record.get("ts"), str) for record in records)
        return Header("json", (*names, *unseen), epoch=epoch)
    if "ts" in keys and (keys & {"id_orig_h", "fuid"} or re.search(r"\.log(\.\w+)?$", file)):
        raise OtherLogError(file)
    lines = sample.decode(errors="replace").split("\n")
    records = [record for line in lines if (record := flat_object(line))]
    names = tuple(dict.fromkeys(name for record in records for name in record))
    if len(names) > MAX_COLUMNS:
        return Header("json", names)
    nested = {n for record in records for n, v in record.items() if isinstance(v, list | dict)}
    header = examine(Header("json", names), as_cells(records, names))
    kinds = ("nested" if n in nested else k for n, k in zip(names, header.kinds, strict=False))
    return replace(header, kinds=tuple(kinds))
