"""Small, made-up traffic with blatant infections, and the logs that name its hosts and peers."""

import json

import polars as pl

START = 1_800_000_000.0
HOUR = 3600.0
CAMERA, LOCK, RESOLVER = "10.0.0.5", "10.0.0.6", "10.0.0.1"
CLOUD, ATTACKER = "198.51.100.7", "203.0.113.9"
SCHEMA = (
    dict.fromkeys(("time", "duration"), pl.Float64)
    | dict.fromkeys(("src_ip", "dest_ip"), pl.String)
    | dict.fromkeys(("src_port", "dest_port", "proto", "icmp_type", "icmp_code"), pl.Int32)
    | dict.fromkeys(("src_packets", "dest_packets", "src_bytes", "dest_bytes"), pl.Float64)
)
ANSWERED = {"duration": 0.3, "src_packets": 9, "dest_packets": 8, "src_bytes": 1100}
ANSWERED |= {"dest_bytes": 4200}
UNANSWERED = {"duration": 0, "src_packets": 1, "dest_packets": 0, "src_bytes": 60, "dest_bytes": 0}


def flows(host, peer, port, seconds, shape=ANSWERED):
    """Give TCP flows at some seconds after the start. `peer` may be a function of their number."""
    return [
        {"time": START + second, "src_ip": host, "src_port": 33_000 + n % 27_000, "proto": 6}
        | {"dest_ip": peer(n) if callable(peer) else peer, "dest_port": port}
        | shape
        for n, second in enumerate(seconds)
    ]


def habits(host, start, hours):
    """A host reports to its cloud now and then."""
    return flows(host, CLOUD, 443, [start + 900 * n + n * n % 400 for n in range(4 * hours)])


def beacon(host, start, count=600, peer=ATTACKER):
    """A host calls a dead server every 2 seconds."""
    return flows(host, peer, 6667, [start + 2 * n for n in range(count)], UNANSWERED)


def scan(host, start, count=1000):
    """A host tries Telnet on one address after another."""
    seconds = [start + n / 10 for n in range(count)]
    return flows(host, lambda n: f"172.20.{n // 250}.{1 + n % 250}", 23, seconds, UNANSWERED)


def connections(*traffic):
    """Give the canonical columns of some flows, in the order of time."""
    rows = [row for part in traffic for row in part]
    return pl.DataFrame(rows, SCHEMA).sort("time", maintain_order=True)


def answer(name, *answers, second=0, host=CAMERA, server=RESOLVER, port=53):
    """A record of Zeek's dns.log."""
    ends = {"id.orig_h": host, "id.orig_p": 40_000, "id.resp_h": server, "id.resp_p": port}
    return {"ts": START + second} | ends | {"query": name, "qtype": 1, "answers": list(answers)}


def handshake(name, server, second=0, host=CAMERA, **more):
    """A record of Zeek's ssl.log."""
    ends = {"id.orig_h": host, "id.orig_p": 40_000, "id.resp_h": server, "id.resp_p": 443}
    return {"ts": START + second} | ends | {"server_name": name} | more


def lease(mac, address, second=0, name=None, messages=("REQUEST", "ACK")):
    """A record of Zeek's dhcp.log."""
    record = {"ts": START + second, "mac": mac, "host_name": name, "assigned_addr": address}
    return record | {"msg_types": list(messages)}


def as_json(records):
    return "".join(f"{json.dumps(record)}\n" for record in records).encode()


def as_tsv(records):
    def cell(value):
        if isinstance(value, list):
            return ",".join(value) or "(empty)"
        return "-" if value is None else "FT"[value] if isinstance(value, bool) else str(value)

    names = list(dict.fromkeys(name for record in records for name in record))
    rows = ["\t".join(cell(record.get(name)) for name in names) for record in records]
    header = ["#separator \\x09", "\t".join(["#fields", *names]), "#types\ttime"]
    return "\n".join([*header, *rows, "#close\t2027-01-15-09-00-00\n"]).encode()
