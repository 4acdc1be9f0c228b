"""One file for each sensor, which says what its columns mean."""

from collections.abc import Iterable

from qaeguard.flows.schema.header import key
from qaeguard.flows.schema.layout import Layout
from qaeguard.flows.schema.sensors.argus import ARGUS
from qaeguard.flows.schema.sensors.cicflowmeter import CICFLOWMETER
from qaeguard.flows.schema.sensors.ecs import FILEBEAT, SECURITY_ONION
from qaeguard.flows.schema.sensors.kdd import KDD
from qaeguard.flows.schema.sensors.netflow import NETFLOW, NPROBE
from qaeguard.flows.schema.sensors.nfstream import NFSTREAM
from qaeguard.flows.schema.sensors.suricata import SURICATA
from qaeguard.flows.schema.sensors.table import TABLE
from qaeguard.flows.schema.sensors.zeek import ZEEK

_LAYOUTS = (
    *(ZEEK, KDD, SURICATA, NFSTREAM, CICFLOWMETER, ARGUS),
    *(FILEBEAT, SECURITY_ONION, NPROBE, NETFLOW),
)


def recognise(names: Iterable[str]) -> Layout:
    """Tell from its columns which sensor wrote a file.

    Some of a signature's columns are enough, so that a file which lacks one is still known for
    what it is, and the error can name the column.
    """
    keys = {key(name) for name in names}
    return next((layout for layout in _LAYOUTS if layout.matches(keys)), TABLE)
