"""Syslog and webhooks, against servers that each test starts on loopback."""

import base64
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qaeguard.errors import InputError
from qaeguard.hosts.destinations import SyslogAddress, WebhookAddress
from qaeguard.monitor.alerts import eve, syslog

SECRET = "s3cret"


def free_port():
    with socket.socket() as stream, socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        stream.bind(("127.0.0.1", 0))
        datagrams.bind(stream.getsockname())
        return stream.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def names(records):
    return [(eve.fact(record, "id"), eve.fact(record, "update")) for record in records]


class Rsyslog:
    def __init__(self, program, folder):
        self.program, self.folder, self.port = program, folder, free_port()
        self.output, self.socket, self.process = folder / "messages", folder / "socket", None

    def start(self, transport):
        listening = f'address="127.0.0.1" port="{self.port}"'
        inputs = {
            "tcp": f'module(load="imtcp") input(type="imtcp" {listening})',
            "udp": f'module(load="imudp") input(type="imudp" {listening})',
            "unix": 'module(load="imuxsock" SysSock.Use="off") '
            f'input(type="imuxsock" Socket="{self.socket}")',
        }
        (self.folder / "rsyslog.conf").write_text(f"""
            {inputs[transport]}
            template(name="t" type="string" string="%syslogfacility-text% %msg%\\n")
            if $programname == "qaeguard" then
                action(type="omfile" file="{self.output}" template="t")
        """)
        options = ["-n", "-f", self.folder / "rsyslog.conf", "-i", self.folder / "pid"]
        self.process = subprocess.Popen([self.program, *options], stderr=subprocess.DEVNULL)

    def stop(self, number=signal.SIGTERM):
        if self.process:
            self.process.send_signal(number)
            self.process.wait()

    def records(self):
        lines = self.output.read_text().split("\n")[:-1] if self.output.exists() else []
        return [json.loads(line.removeprefix("daemon ")) for line in lines]


@pytest.fixture
def rsyslog():
    if not (program := shutil.which("rsyslogd", path=f"{os.environ['PATH']}:/usr/sbin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("rsyslogd is not installed")
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        server = Rsyslog(program, Path(folder))
        yield server
        server.stop(signal.SIGKILL)


class Hook:
    """An HTTP server that answers with `status`, once `answering` is set."""

    def __init__(self):
        self.port, self.status, self.server = free_port(), 200, None
        self.posts, self.answering = [], threading.Event()
        self.answering.set()
        self.address = WebhookAddress.parse(f"http://me:{SECRET}@127.0.0.1:{self.port}/{SECRET}")

    def start(self):
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"] or 0))
                hook.answering.wait()
                if hook.status == 200:
                    hook.posts.append(json.loads(body))
                    hook.path, hook.headers = self.path, self.headers
                self.send_response(hook.status, SECRET)
                self.send_header("Location", "/login")
                self.end_headers()

            def do_GET(self):
                self.send_response(200)
                self.end_headers()

            def log_message(self, *arguments):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self.server.serve_forever, args=[0.01]).start()

    def stop(self):
        self.answering.set()
        self.server.shutdown()
        self.server.server_close()


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    hook = Hook()
    hook.start()
    yield hook
    hook.stop()


def step_until_written(site, watcher):
    """Run the watcher until the alert file is up to date, whatever the other destinations do."""
    wait_until(lambda: not watcher.step() and len(site.alerts()) == site.written)


def deliver(site, watcher):
    wait_until(lambda: site.settle(watcher) or not any(watcher.outbox.waiting.values()))


@pytest.mark.parametrize(
    ("transport", "prefix"),
    [("tcp", ""), ("udp", ""), ("tcp", "tcp://"), ("udp", "udp://"), ("unix", None)],
)
def test_rsyslog_stopped_midway_gets_every_alert(site, rsyslog, transport, prefix):
    address = str(rsyslog.socket) if prefix is None else f"{prefix}127.0.0.1:{rsyslog.port}"
    options = {"syslog": SyslogAddress.parse(address)}
    rsyslog.start(transport)
    site.write(60)
    with site.watcher(**options) as watcher:
        deliver(site, watcher)
        wait_until(lambda: len(rsyslog.records()) >= len(site.records()))
        rsyslog.stop()
        site.write(1)
        site.settle(watcher)
        site.write(60)
        site.settle(watcher)
        site.check_each_once()
        assert "alerts wait for syslog" in watcher.health.status()
    rsyslog.start(transport)
    with site.watcher(**options) as watcher:
        deliver(site, watcher)
    wait_until(lambda: set(names(rsyslog.records())) == set(names(site.records())))


def test_alerts_that_rsyslog_had_not_read_when_it_died_come_again(site, rsyslog):
    rsyslog.start("tcp")
    site.write(5)
    with site.watcher(syslog=SyslogAddress.parse(f"127.0.0.1:{rsyslog.port}")) as watcher:
        deliver(site, watcher)
        wait_until(lambda: len(rsyslog.records()) == len(site.records()))
        rsyslog.process.send_signal(signal.SIGSTOP)
        os.waitpid(rsyslog.process.pid, os.WUNTRACED)
        site.write(5)
        step_until_written(site, watcher)
        rsyslog.stop(signal.SIGKILL)
        rsyslog.start("tcp")
        deliver(site, watcher)
    wait_until(lambda: names(rsyslog.records()) == names(site.records()))


@given(st.lists(st.text(max_size=40).map(lambda text: text * 40), min_size=4, max_size=4))
def test_a_syslog_message_is_one_line_of_json_that_fits(texts):
    flow = {"timestamp": eve.timestamp(0), "src_ip": texts[0], "alert": {"metadata": {}}}
    facts = {"id": "f" * 20, "evidence": texts[1], "host_name": texts[2], "peer_name": texts[3]}
    line = syslog.message(eve.alert(flow, "beacon", "high", facts), "sensor")
    assert len(line) <= 1024
    assert line.endswith(b"\n") and line[:-1].decode("ascii").isprintable()
    record = json.loads(line.partition(b" sensor qaeguard: ")[2])
    assert eve.fact(record, "id") == "f" * 20
    assert texts[1].startswith(eve.evidence(record).removesuffix("..."))


@pytest.mark.parametrize("failure", ["stopped", 500, 404, 302])
def test_a_webhook_that_fails_midway_gets_every_alert_once(site, hook, said, failure):
    site.write(5)
    with site.watcher(webhook=hook.address) as watcher:
        site.settle(watcher)
        if failure == "stopped":
            hook.stop()
        else:
            hook.status = failure
        site.write(5)
        with pytest.raises(InputError, match="to the webhook; they are kept") as caught:
            watcher.run(once=True)
        stored = b"".join(file.read_bytes() for file in watcher.state.path.parent.iterdir())
    site.check_each_once()
    assert SECRET not in f"{said.text} {caught.value} {watcher.health.status()} {stored}"
    hook.status = 200
    if failure == "stopped":
        hook.start()
    site.once(webhook=hook.address)
    assert [post | {"text": ""} for post in hook.posts] == [
        r | {"text": ""} for r in site.records()
    ]
    assert hook.path == f"/{SECRET}"
    assert base64.b64decode(hook.headers["Authorization"].split()[1]) == f"me:{SECRET}".encode()


def test_a_webhook_that_hangs_holds_up_nothing(site, hook):
    hook.answering.clear()
    with site.watcher(webhook=hook.address) as watcher:
        for _ in range(2):
            site.write(5)
            step_until_written(site, watcher)
        assert not hook.posts
        hook.answering.set()
        deliver(site, watcher)
    assert names(hook.posts) == names(site.records())


def test_log_text_mentions_nobody_in_a_chat(site, hook):
    site.add(site.zeek.header + site.row(source="`<!channel>"))
    site.once(webhook=hook.address)
    text = hook.posts[0]["text"]
    assert "'&lt;!channel&gt;" in text
    assert text.startswith("`") and text.endswith("`") and text.count("`") == 2
