"""The manual's `python` and `console` blocks run, a page at a time, beside the demo's files."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_examples(page, run, demo, tmp_path, monkeypatch):
    if "import onnxruntime" in page.read_text():
        pytest.importorskip("onnxruntime")
    shutil.copytree(demo, tmp_path / "qaeguard-demo")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    names = {}
    for kind, text in BLOCK.findall(page.read_text()):
        if kind == "python":
            exec(compile(text, page.name, "exec"), names)
            continue
        commands = re.findall(r"^\$ qaeguard (.*)", text.replace("\\\n", ""), re.MULTILINE)
        assert commands
        for command in commands:
            run(*shlex.split(command, comments=True))


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
