"""The names that the monitor still imports from here."""

from qaeguard.flows.schema.mapping import IDENTITY
from qaeguard.flows.schema.sensors import ARGUS, CICFLOWMETER, TABLE, ZEEK

__all__ = ["ARGUS", "CICFLOWMETER", "IDENTITY", "TABLE", "ZEEK"]
