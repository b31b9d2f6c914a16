from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def outputs(name, folder):
    notebook = nbformat.read(NOTEBOOKS / name, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "outputs are not stored"
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": str(folder)}}).execute()
    shown = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    return "\n".join(output.get("text") or "".join(output.data.values()) for output in shown)


def test_the_notebooks_run_a_cycle_and_review_it(configure, tmp_path, monkeypatch):
    configure()
    monkeypatch.setenv("VERDIGRIS_CONFIG", str(tmp_path / "verdigris.yaml"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    assert {path.name for path in NOTEBOOKS.glob("*.ipynb")} == {
        "walk_through_a_cycle.ipynb",
        "review_a_decision.ipynb",
    }
    walk = outputs("walk_through_a_cycle.ipynb", tmp_path)
    assert "chosen:   The answer is 7" in walk and "Cycle 1 ended as promoted" in walk
    review = outputs("review_a_decision.ipynb", tmp_path)
    assert "GREEN fixed 60 and broke 0 of 60" in review and "alpha 0.05: promote" in review
    assert 'alt="Reliability diagram"' in review and "<h2>Trend across cycles" in review
