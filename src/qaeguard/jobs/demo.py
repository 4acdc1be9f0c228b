"""The demo's files: seeded, synthetic Zeek logs."""

from pathlib import Path

from qaeguard.flows import synthetic_traffic, write_zeek

_DAY = 86_400


def write_logs(folder: Path, seed: int) -> tuple[Path, Path, Path]:
    """Write labelled logs to train and to test on, and an unlabelled, mostly benign one."""
    folder.mkdir(parents=True, exist_ok=True)
    train, test, site = (folder / f"{name}.conn.log" for name in ("train", "test", "site"))
    flows = synthetic_traffic(40_000, seed=3 * seed, rate=0.5)
    start = flows["ts"].cast(float)[0]
    write_zeek(flows, train)
    write_zeek(synthetic_traffic(20_000, seed=3 * seed + 1, start=start + _DAY, rate=0.5), test)
    quiet = synthetic_traffic(
        20_000,
        seed=3 * seed + 2,
        labelled=False,
        attack_share=0.005,
        start=start + 2 * _DAY,
        rate=0.5,
    )
    write_zeek(quiet, site)
    return train, test, site
