import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from verdigris.pipeline import api

PAGE = (Path(__file__).parents[2] / "docs" / "python.md").read_text()


def first_column(section):
    cells = " ".join(line.split("|")[1] for line in section.splitlines() if line.startswith("| `"))
    return set(re.findall(r"`(\w+)", cells))


def test_the_pages_example_runs_and_a_cycle_has_what_the_page_lists(configure, tmp_path, monkeypatch, capsys):
    configure()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("verdigris.pipeline.tracking.tracker.Tracker.sync", lambda *_, **__: True)
    (example,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    exec(example, made := {})
    cycle, out = made["cycle"], capsys.readouterr().out
    assert f"Cycle 1 ended as promoted. BLUE is {cycle.green.name}.\nGREEN broke 0 answers." in out
    assert "Cycle 1: promoted" in Path("review.html").read_text()
    for name in first_column(PAGE.split("## ")[1]):
        part = getattr(cycle, name)
        assert list(part()) if callable(part) else part, name


def test_the_page_lists_every_name_and_importing_loads_nothing():
    assert first_column(PAGE.split("## ")[0]) | {"DEMO", "ItemResult", "PastCycle"} == set(api.__all__)
    assert all(getattr(api, name) for name in dir(api))
    code = "import sys, verdigris.pipeline.api; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "sqlalchemy", "numpy", "matplotlib", "torch", "mlflow"} & set(loaded)


def test_bad_input_is_refused_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workspace = api.open_workspace()
    with pytest.raises(api.InputError, match="Choose from: collect, check"):
        api.run(workspace, until="evaluate")
    with pytest.raises(api.InputError, match="Choose from: same"):
        api.run(workspace, start="again")
    with pytest.raises(api.InputError, match="no cycle has run"):
        api.read_cycle(workspace)
    with pytest.raises(api.InputError, match="no specialist"):
        api.open_workspace(field="law")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "path",
    [
        "core.settings.loading.load_settings",
        "core.files.read_records",
        "pipeline.workspace.Workspace",
        "pipeline.cycle.run_cycle",
        "pipeline.phases.gate.gate_decision",
        "pipeline.phases.rollout.rollout_states",
        "pipeline.review.review.find_cycle",
        "pipeline.review.review.review_cycle",
        "pipeline.review.page.render_page",
        "pipeline.review.page.render_section",
        "pipeline.review.terminal.show_diagnosis",
        "promotion.gate.decide",
    ],
)
def test_what_release_0_2_documented_still_imports(path):
    module, _, name = path.rpartition(".")
    assert callable(getattr(import_module(f"verdigris.{module}"), name))
