"""A watcher's health as Prometheus metrics."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from qaeguard.errors import InputError
from qaeguard.monitor.health import Health

log = logging.getLogger("qaeguard")


class _Collector(Collector):
    def __init__(self, health: Health) -> None:
        self._health = health

    def collect(self) -> Iterator[Metric]:
        health = self._health
        tally, rate = health.tally, health.rate
        for name, text, count in (
            ("rows_read", "Rows read.", tally.read),
            ("flows_scored", "Flows scored.", tally.kept),
            ("rows_rejected", "Damaged rows.", tally.rejected),
            ("rows_skipped", "Records that are not flows.", tally.skipped),
            ("alerts", "Alerts raised.", health.alerts),
            ("alarms_allowed", "The flow model's alarms that rules covered.", health.allowed),
            ("alarms_accepted", "Alarms that rules kept out of incidents.", health.accepted),
            ("alarms_folded", "Alarms past the limit on new alerts.", health.folded),
        ):
            yield CounterMetricFamily(f"qaeguard_{name}", text, count)
        alarms = CounterMetricFamily("qaeguard_alarms", "Flows not benign.", labels=["verdict"])
        for verdict, count in health.alarms.items():
            alarms.add_metric([verdict], count)
        yield alarms
        blocked = "alerts" in health.down
        gauges = [
            ("lag_seconds", "Time since nothing was waiting to be read.", health.lag),
            ("backlog_bytes", "Bytes waiting to be read.", health.backlog),
            ("incidents_open", "Incidents that go on now.", health.open_incidents),
            ("alert_file_blocked", "1 while the alert file cannot be written.", blocked),
        ]
        if rate and health.model:
            gauges += [
                ("alarm_rate", "Recent share of flows with an alarm under the budget.", rate.value),
                ("alarm_budget", "The model's false-alarm budget.", rate.budget),
                ("drifted", "1 if many hosts alarm far over the budget.", rate.drifted),
            ]
            yield InfoMetricFamily("qaeguard_model", "The model in use.", {"sha256": health.model})
        for name, text, value in gauges:
            yield GaugeMetricFamily(f"qaeguard_{name}", text, float(value))
        undelivered = GaugeMetricFamily(
            "qaeguard_alerts_undelivered", "Records in the outbox.", labels=["destination"]
        )
        for destination, count in health.undelivered.items():
            undelivered.add_metric([destination], count)
        yield undelivered


@contextmanager
def serving(health: Health, address: str) -> Iterator[int]:
    """Serve the metrics at `PORT`, on loopback, or at `HOST:PORT`; yield the port."""
    found = re.fullmatch(r"(?:\[?(.*?)\]?:)?([0-9]{1,5})", address)
    if not found or int(found[2]) > 65_535:
        raise InputError(f"--metrics expects PORT or HOST:PORT, got {address}")
    host, registry = found[1] or "127.0.0.1", CollectorRegistry()
    registry.register(_Collector(health))
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(int(found[2]), host, registry)
    except OSError as error:
        raise InputError(f"cannot serve metrics at {address}: {error.strerror}") from error
    shown = f"[{host}]" if ":" in host else host
    log.info("Metrics are at http://%s:%d/metrics", shown, server.server_port)
    try:
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()
