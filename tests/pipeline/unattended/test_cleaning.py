import os
import signal
from pathlib import Path

import pytest

from verdigris.core.files import staged, write_record
from verdigris.core.records import ModelVersion
from verdigris.core.rollouts import Rollouts
from verdigris.promotion import rollout

BASE = ModelVersion(base_hash="base")


def put(path, size=1000):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(size))
    return path


def test_only_what_nothing_can_need_is_freed(workspace, verdigris):
    names, root = {}, workspace.root

    def cycle(name, outcome, field="general"):
        store = workspace.store.of_field(field)
        blue = serving.version if (serving := store.serving()) else BASE
        number, green = (
            store.begin_cycle("base", blue).number,
            ModelVersion(base_hash="base", adapter_hash=name),
        )
        names[green.name] = name
        write_record(workspace.cycle_folder(number) / "green.json", green)
        put(workspace.cycle_folder(number) / "adapter.resume")
        for folder in (workspace.adapter_folder(green), root / "artifacts/run/artifacts" / green.name):
            put(folder / "adapter_model.safetensors")
            put(folder / "training.json")
        if outcome == "promoted":
            store.promote(number, blue, green, "")
        elif outcome == "live":
            Rollouts(store).begin(number, blue, green, rollout.start(workspace.settings.rollout, 0))
        elif outcome:
            store.conclude(number, outcome)

    cycle("target", "promoted")
    cycle("rejected", "rejected")
    cycle("undone", "promoted")
    workspace.store.roll_back("")
    cycle("serving", "promoted")
    cycle("law target", "promoted", "law")
    cycle("law serving", "promoted", "law")
    cycle("canary", "live", "law")
    cycle("last of law", "rejected", "law")
    cycle("open", None)
    put(root / "cycles/9/.green.jsonl.x.partial/green.jsonl")

    def run(*flags):
        return verdigris("clean", "--set", "workspace=work", *flags)

    before = set(root.rglob("*"))
    assert "Would free 13.0 kB" in run("--dry-run").out and before <= set(root.rglob("*"))
    with workspace.locked():
        assert run().status == 1
    assert "Freed 13.0 kB" in run().out
    for folder in ("adapters", "artifacts"):
        kept = {names[path.parent.name] for path in (root / folder).rglob("*.safetensors")}
        assert set(names.values()) - kept == {"rejected", "undone"}
    assert len(list(root.rglob("training.json"))) == 18
    assert list(root.rglob("*.resume")) == [root / "cycles/9/adapter.resume"]
    assert run().out == "Nothing to free.\n"


def test_a_store_that_knows_no_cycle_frees_no_adapter(workspace, verdigris):
    assert verdigris("clean", "--set", "workspace=work").status == 0 and not workspace.root.exists()
    weights = put(workspace.root / "adapters/adapter-1/adapter_model.safetensors")
    assert not workspace.store.cycles()
    assert verdigris("clean", "--set", "workspace=work").status == 0 and weights.exists()


@pytest.mark.parametrize("killed", [True, False])
def test_a_folder_whose_replacement_is_cut_short_comes_back(workspace, verdigris, in_child, killed):
    weights = put(workspace.root / "adapters/adapter-1/adapter_model.safetensors")

    def replace():
        Path.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL) if killed else 1 / 0
        with staged(weights.parent) as draft:
            put(draft / weights.name, 5)

    assert in_child(replace).status and weights.exists() != killed
    assert not workspace.store.cycles()
    verdigris("clean", "--set", "workspace=work")
    assert weights.stat().st_size == 1000 and len(list(weights.parent.parent.iterdir())) == 1
