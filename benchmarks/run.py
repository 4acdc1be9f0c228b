"""Run every speed benchmark in turn, and print the tables of docs/performance.md.

Run: python benchmarks/run.py, on an otherwise idle machine.
"""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    for name in (
        "hunting",
        "watch",
        "scoring",
        "commands",
        "reading",
        "gram",
        "projected",
        "paper",
    ):
        print(f"\n## {name}", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
