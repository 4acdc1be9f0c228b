"""What a host can be found doing, and how severe that is."""

# The first seven are named by the shipped model, and the last two are a flow model's verdicts.
BEHAVIOURS = (
    "beacon",
    "scan",
    "flood",
    "brute-force",
    "upload",
    "long-connection",
    "new-peer",
    "attack",
    "novel",
)
BEACON, SCAN, FLOOD, BRUTE_FORCE, UPLOAD, LONG_CONNECTION, NEW_PEER, ATTACK, NOVEL = range(9)
SEVERITIES = ("low", "medium", "high")
