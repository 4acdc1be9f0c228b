"""What labels mean: benign, an attack, or neither."""

import re
from collections.abc import Iterable
from functools import lru_cache

from qaeguard.errors import InputError
from qaeguard.missing import MISSING

BENIGN, ATTACK, NEITHER = 0, 1, -1

_BENIGN = re.compile(
    r"0|false|f|no|n|good|ok|clean|legit(imate)?|negative|(not?|non)[-_ ]?(attack|malicious)"
    r"|(benign|normal)(traffic|[-_ ].*)?|flow=(from|to)-normal.*"
)
# What CICFlowMeter and nfdump write in the label column of flows that nobody has labelled.
_PLACEHOLDER = re.compile(r"need[-_ ]?manual[-_ ]?label|no[-_ ]?label|<none>")
_NEITHER = re.compile(
    rf"unknown|unlabell?ed|undefined|background|flow=.*background.*|{_PLACEHOLDER.pattern}"
    r"|ben|beni|benig|nor|norm|norma"  # What a cut file leaves of a benign label.
)
_UNNAMED_ATTACK = re.compile(r"[-\d.]+|true|t|yes|y|bad|positive|attack|malicious|anomal(y|ous)")
_LISTED = 12


def plain(label: object) -> str:
    """Drop a label's letter case, KDD99's final dot and a whole number's decimals."""
    return re.sub(r"(?<=\d)[.,]0+$|\.$", "", str(label).strip().strip("\0").lower())


@lru_cache(maxsize=4096, typed=True)
def meaning(label: object, benign: tuple[str, ...] = ()) -> tuple[int, str | None]:
    """Give a label's class (`BENIGN`, `ATTACK` or `NEITHER`) and the family that it names, if any.

    Args:
        label: Text, a number, a Boolean or None.
        benign: The labels that mean benign. Without any, the usual words and 0 do.
    """
    # Copies of IoT-23 leave the tunnel, the label and the family in one cell, three spaces apart.
    cells = [cell.strip() for cell in str(label).strip().split("   ") if cell.strip()]
    if len(cells) > 2:
        cells = cells[-2:]
    name, family = (*cells, "", "")[:2]
    word = plain(name)
    if word in map(plain, benign) if benign else _BENIGN.fullmatch(word):
        return BENIGN, None
    if word in MISSING or _NEITHER.fullmatch(word):
        return NEITHER, None
    if family not in MISSING:
        return ATTACK, family
    if _UNNAMED_ATTACK.fullmatch(word):
        return ATTACK, None
    return ATTACK, name.rstrip(".").replace("\ufffd", "-")  # CICIDS2017's dash is not UTF-8.


def is_placeholder(label: str) -> bool:
    """Tell whether a label only says that the flow has none."""
    return _PLACEHOLDER.fullmatch(plain(label)) is not None


def refuse_unclear(labels: Iterable[object], benign: tuple[str, ...], option: str) -> None:
    """Refuse labels of which one seems to mean benign in a way that is not known.

    Such are -1 and 1, or "Attack" and "Safe". Labels that all name attacks pass.
    """
    known = [label for label in labels if meaning(label, benign)[0] != NEITHER]
    words = {plain(str(label).strip().partition("   ")[0]) for label in known} - {"-", "(empty)"}
    if not benign and len(words) > 1 and any(map(_UNNAMED_ATTACK.fullmatch, words)):
        require_benign(known, benign, option)


def require_benign(labels: Iterable[object], benign: tuple[str, ...], option: str) -> None:
    """Refuse a set of labels unless it is clear that one of them means benign, and which.

    Args:
        labels: The distinct labels.
        benign: The labels that the user called benign.
        option: How the user can name them, such as `--benign`.
    """
    seen = sorted(set(map(str, labels)))
    negative = any(re.fullmatch(r"-\d+", plain(label)) for label in seen)
    if any(meaning(label, benign)[0] == BENIGN for label in seen) and (benign or not negative):
        return
    listed = ", ".join(repr(label[:40]) for label in seen[:_LISTED]) + ", …" * (len(seen) > _LISTED)
    if benign:
        problem = f"none of the labels {listed} is {' or '.join(map(repr, benign))}"
    else:
        problem = f"it is not clear that any of the labels {listed} means benign"
    raise InputError(f"{problem}; name the benign one with {option}, or add benign flows")
