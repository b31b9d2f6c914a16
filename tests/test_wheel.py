"""The built wheel, installed away from the checkout. Its libraries are borrowed, to save the download."""

import ast
import json
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
FOLDERS = PROJECT["tool"]["setuptools"]["package-dir"].values()
FILES = [
    path.relative_to(ROOT)
    for folder in FOLDERS
    for path in (ROOT / folder).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
]


def run(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for name in (*FILES, "pyproject.toml", "README.md", "LICENSE"):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", ".", cwd=source)
    (built,) = source.glob("*.whl")
    return built


def test_it_holds_every_file_under_one_name(wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert names == {f"verdigris/{path.as_posix()}" for path in FILES}


def test_its_commands_run_elsewhere(wheel, tmp_path):
    home, shop = tmp_path / "venv", shutil.copytree(ROOT / "examples/slugs", tmp_path / "shop")
    venv.create(home, symlinks=True)
    python, verdigris = home / "bin/python", home / "bin/verdigris"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-compile", wheel)
    (packages,) = home.glob("lib/*/site-packages")
    # A folder named here is only put on the path, so the checkout's editable install is not found.
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    places = run(python, "-c", "import verdigris.core; print(verdigris.core.__file__)", cwd=shop)
    assert Path(places.strip()).is_relative_to(packages)

    run(verdigris, "init", "--logs", "logs", "--check", "house_rules.py:follows_house_rules", cwd=shop)
    lines = run(verdigris, "check", "logs", "--json", cwd=shop).splitlines()
    verdicts = [json.loads(line)["verdict"] for line in lines]
    assert (verdicts.count("passed"), verdicts.count("contradiction")) == (236, 564)


def test_every_imported_library_is_declared():
    project = PROJECT["project"]
    extras = (lines for name, lines in project["optional-dependencies"].items() if name != "dev")
    declared = {Requirement(line).name for lines in (project["dependencies"], *extras) for line in lines}
    imported = set()
    for path in (path for path in FILES if path.suffix == ".py"):
        for node in ast.walk(ast.parse((ROOT / path).read_text())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    owners = packages_distributions()
    # pydantic pins its own core, and the extra for AWQ cannot be installed everywhere.
    libraries = imported - sys.stdlib_module_names - {"pydantic_core", "awq", "verdigris"}
    assert {"torch", "yaml"} <= libraries
    for name in libraries:
        assert declared & set(map(canonicalize_name, [name, *owners[name]])), name
