import runpy
from pathlib import Path


def test_the_python_reference_is_current():
    script = runpy.run_path(Path(__file__).parents[2] / "docs" / "make_api.py")
    saved = script["PAGE"].read_text(encoding="utf-8")
    assert saved == script["page"](), "run: python docs/make_api.py"
