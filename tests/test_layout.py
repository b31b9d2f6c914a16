import ast
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
LEVELS = {"core": 0, "inference": 1, "data": 2, "training": 3, "promotion": 3, "serving": 4, "pipeline": 5}


def imported_folders(path):
    depth = len(path.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level == depth:
            yield from [node.module.split(".")[0]] if node.module else (name.name for name in node.names)


def test_a_folder_imports_only_from_those_below_it():
    edges = {
        (folder, target)
        for folder in LEVELS
        for path in (ROOT / folder).rglob("*.py")
        for target in imported_folders(path)
    }
    assert ("training", "inference") in edges
    assert {(a, b) for a, b in edges if a != b and LEVELS[a] <= LEVELS[b]} == set()


def test_training_and_generation_import_no_tracker_and_no_peer():
    code = "import sys, verdigris.training.trainer, verdigris.inference.generation; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "peft" in modules and not {"mlflow", "datasets", "trl"} & set(modules)


def test_no_pattern_repeats_a_group_possessively():
    """Before Python 3.11.5 that matches too much, and Debian 12 has 3.11.2. An atomic group is sound."""
    possessive = re.compile(r"(?<!\\)\)(?:[*+?]|\{[\d,]+\})\+")
    assert possessive.search("(?:ab?c)*+") and not possessive.search("(?>(?:ab?c)*)")
    sources = (path for folder in LEVELS for path in (ROOT / folder).rglob("*.py"))
    assert [path for path in sources if possessive.search(path.read_text())] == []
