import subprocess
import sys

import pytest

from qaeguard.errors import InputError
from qaeguard.hosts.config import Config, add_rule, usual_path
from qaeguard.hosts.destinations import SyslogAddress
from qaeguard.hosts.rules import Rule

SETTINGS = """\
# Our two floors.
home = [
    "10.0.0.0/16",  # Wired
    "fd00::/8",
]

[[accept]]  # Agreed with the vendor.
host = "10.0.0.7"
port = 443

# From the inventory.
[names]
"10.0.0.7" = "door lock"
10.0.0.8 = "café printer"
"FD00:0::1" = "router"

[destinations]
alerts = "alerts.json"
syslog = "tcp://logs.example.com:6514"
webhook = "https://chat.example.com/hooks/s3cret"
# The end."""
RULE = Rule.from_table({"host": "10.0.0.8", "peer": "example.com", "note": 'a "b"\n[names]\x1b'})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "site.toml"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_every_setting_is_read(path, encoding, newline):
    path.write_text(SETTINGS, encoding, newline=newline)
    config = Config.load(path)
    assert config.home == ("10.0.0.0/16", "fd00::/8")
    assert config.names == {
        "10.0.0.7": "door lock",
        "10.0.0.8": "café printer",
        "fd00::1": "router",
    }
    assert [rule.to_table() for rule in config.rules.rules] == [{"host": "10.0.0.7", "port": 443}]
    assert config.destinations.alerts == path.with_name("alerts.json")
    assert config.destinations.syslog == SyslogAddress("tcp", "logs.example.com", 6514)
    assert "s3cret" not in repr(config)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("fd00::/8", "fd00::/800", "line 2: expected an address"),
        ("port = 443", "port = 443 443", "line 9: this is not valid TOML"),
        ("port = 443", "port = 70000", "line 9: expected a port"),
        ("port = 443", "port = []", "line 9: the list is empty"),
        ("port = 443", "ports = 443", "line 9: ports is not a setting here; did you mean port"),
        ("port = 443", 'behaviour = "beacons"', "line 9: expected one of beacon"),
        ("port = 443", 'peer = "203.0.113"', "line 9: expected an address, a subnet or a domain"),
        ("port = 443", 'until = "soon"', "line 9: expected a date"),
        ("port = 443", 'home = "10.0.0.0/8"', "line 9: home .* belongs at the top"),
        ("port = 443", '[[accept]]\nnote = "all"', "line 9: a rule needs a host"),
        ("[[accept]]", "[accept]", "line 7: .*double brackets"),
        ("10.0.0.8 =", "printer =", "line 14: under"),
        ("[names]", "[name]", "line 12: .*did you mean names"),
        ("tcp://", "smtp://", "line 19: expected a syslog address"),
        ("https://", "", "line 20: expected a webhook"),
        ('s3cret"', "s3cret", "line 20: this is not valid TOML"),
    ],
)
def test_a_mistake_names_its_line(path, right, wrong, message, newline):
    path.write_text(SETTINGS.replace(right, wrong), "utf-8", newline=newline)
    with pytest.raises(InputError, match=message) as caught:
        Config.load(path)
    assert "s3cret" not in str(caught.value)


def test_another_encoding_is_named(path):
    path.write_text(SETTINGS, "cp1252")
    with pytest.raises(InputError, match="line 14: this is not UTF-8"):
        Config.load(path)


def test_adding_a_rule_keeps_every_line_and_makes_the_file_private(path):
    path.write_text(SETTINGS, "utf-8")
    before = Config.load(path)
    add_rule(path, RULE)
    assert path.read_text("utf-8").startswith(SETTINGS)
    assert Config.load(path).rules.rules == (*before.rules.rules, RULE)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_rule_joins_rules_that_are_written_inline(path):
    path.write_text('accept = [{host = "10.0.0.7"}]  # Ours\n')
    add_rule(path, RULE)
    assert Config.load(path).rules.rules[1:] == (RULE,)
    assert "# Ours" in path.read_text()


def test_a_file_with_a_mistake_is_left_alone(path):
    path.write_text("hom = 1\n")
    with pytest.raises(InputError, match="line 1"):
        add_rule(path, RULE)
    assert path.read_text() == "hom = 1\n"


def test_the_usual_file_is_read_once_it_exists(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_config_path", lambda name: tmp_path / name)
    assert Config.load() == Config()
    add_rule(usual_path(), RULE)
    assert Config.load().rules.rules == (RULE,)


def test_reading_does_not_import_the_editor():
    check = "import sys, qaeguard.hosts.config; sys.exit('tomlkit' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
