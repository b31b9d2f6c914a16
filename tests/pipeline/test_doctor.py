import json
import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from verdigris.core.settings.loading import load_settings
from verdigris.data.sandbox import sandbox
from verdigris.data.sandbox.program import SandboxError
from verdigris.pipeline.doctor import installation, machine, model
from verdigris.pipeline.workspace import Workspace


@pytest.fixture
def site():
    """A server whose `pages` give the status and the JSON of each path."""
    state = SimpleNamespace(pages={}, asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append((self.command, self.path))
            status, body = state.pages.get(self.path.partition("?")[0], (404, {}))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode() if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        yield state
        server.shutdown()


@pytest.fixture
def doctor(verdigris, tmp_path, monkeypatch, site):
    """Every run must leave the folder and the caches as they were. The hub is `site`."""
    from huggingface_hub import constants

    monkeypatch.setenv("VERDIGRIS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", site.url + "/{repo_id}/{filename}")
    monkeypatch.delenv("HF_TOKEN", raising=False)

    def disk():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def run(*overrides):
        before = disk()
        result = verdigris("doctor", "--json", *(f"--set={each}" for each in overrides))
        assert disk() == before
        found = [json.loads(line) for line in result.out.splitlines()]

        def having(*statuses):
            listed = [each for each in found if each["status"] in statuses]
            return {
                each["subject"]: " ".join(
                    one["detail"] for one in listed if one["subject"] == each["subject"]
                )
                for each in listed
            }

        assert result.status == bool(having("broken"))
        return SimpleNamespace(
            ok=having("ok"), warning=having("warning"), broken=having("broken"), text=result.out + result.err
        )

    return run


@pytest.fixture
def sound(tmp_path, tiny_model, write_lines):
    logs = write_lines("logs.jsonl", ({"prompt": f"Box {n}?", "response": "3"} for n in range(5)))
    settings = {
        "workspace": "work",
        "model": {"base": str(tiny_model()), "device": "cpu"},
        "logs": {"paths": [logs]},
        "suites": [{"source": "arithmetic", "evaluation": 40}],
        "checks": {"sandbox": {"backend": "off"}},
    }
    (tmp_path / "verdigris.yaml").write_text(json.dumps(settings))


def test_an_empty_folder_gets_the_machine_alone(doctor, verdigris, site):
    found = doctor()
    assert not found.broken and not site.asked and "model" not in found.ok
    assert "verdigris init" in found.ok["configuration"] and "illion parameters" in found.ok["device"]
    assert "Broken: 0" in verdigris("doctor").out


def test_a_sound_configuration_before_and_after_its_first_run(doctor, sound, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    Path("doctors_check.py").write_text("print('loading')\ndef polite(answer): return None\n")
    found = doctor("checks.custom=[doctors_check:polite]")
    assert not found.broken and "model" not in found.warning and "llama, plain" in found.ok["model"]
    assert "All 5 records" in found.ok["logs"] and "120 items" in found.ok["suites"]
    assert "can be made" in found.ok["workspace"] and "loads" in found.ok["custom check"]
    Workspace(load_settings(None)).store.engine.dispose()
    found = doctor()
    assert "format 1" in found.ok["workspace"] and "this release's" in found.ok["database"]
    assert "workspace" not in found.warning
    Path("work").chmod(0o755)
    assert "chmod go-rwx work" in doctor().warning["workspace"]


@pytest.mark.parametrize(
    ("override", "subject", "words"),
    [
        ("trian.rank=1", "configuration", 'Did you mean "train"'),
        ("model.base=./absent/folder", "model", "no such folder"),
        ("model.base=nobody/nothing", "model", "no transformers model"),
        ("logs.paths=[absent.jsonl]", "logs", "no such file"),
        ("logs.columns.response=output", "logs", "output"),
        ("pairs.files=[logs.jsonl]", "pair files", "chosen"),
        ("suites.0.source=logs", "suites", "no problems to judge on"),
        ("suites.0.evaluation=10", "suites", "fewer than 30"),
        ("routing.specialists=[law]", "suites of law", "no problems to judge on in law"),
        ("checks.custom=[absent.py:check]", "custom check", "cannot load it"),
        ("workspace=logs.jsonl/work", "workspace", "cannot write there"),
    ],
)
def test_each_fault_is_found_alone(doctor, sound, override, subject, words):
    broken = doctor(override).broken
    assert list(broken) == [subject] and words in broken[subject]


def test_a_newer_workspace_is_broken(doctor, sound):
    Path("work").mkdir()
    Path("work/format.json").write_text('{"format": 99, "release": "9.1.0"}')
    assert "9.1.0" in doctor().broken["workspace"]


def test_an_empty_database_that_a_run_would_refuse_is_broken(doctor, verdigris, sound, postgres_url):
    named = f"database={postgres_url}"
    Path("work/cycles").mkdir(parents=True)
    Path("work/database.txt").write_text("postgresql://elsewhere/verdigris")
    assert "Copy it with pg_dump" in doctor(named).broken["database"]
    Path("work/database.txt").write_text(postgres_url)
    assert "Restore it from a backup" in doctor(named).broken["database"]
    assert verdigris("status", "--set", named).status == 2  # It leaves empty tables.
    assert "Restore it from a backup" in doctor(named).broken["database"]
    Path("work/database.txt").unlink()
    assert verdigris("status", "--set", named).status == 0
    assert "this release's" in doctor(named).ok["database"]


def test_libraries_are_held_to_the_declared_ranges(doctor, monkeypatch):
    declared = ["pytest<1", "no-such-library>=2", "httpx>=0.1", 'absent-too==3; extra == "awq"']
    monkeypatch.setattr(installation, "requires", lambda _: declared)
    found = doctor()
    assert "pip install 'pytest<1'" in found.broken["libraries"]
    assert "no-such-library is not installed" in found.broken["libraries"]
    assert "httpx" not in found.broken["libraries"] and "absent-too==3" in found.ok["awq extra"]


def test_a_missing_sandbox_is_broken_only_if_it_was_asked_for(doctor, sound, monkeypatch):
    def absent(*_):
        raise SandboxError("it needs Linux")

    monkeypatch.setitem(sandbox._BACKENDS, "landlock", absent)
    assert "cannot measure complexity" in doctor("checks.sandbox.backend=auto").warning["sandbox"]
    assert "it needs Linux" in doctor("checks.sandbox.backend=landlock").broken["sandbox"]


def test_a_hub_model_is_judged_by_its_small_files(doctor, sound, site, monkeypatch):
    monkeypatch.setattr(machine, "_host_memory", lambda: 16 * 10**9)
    shape = {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28, "vocab_size": 152064}
    shape |= {"num_attention_heads": 28, "num_key_value_heads": 4, "tie_word_embeddings": False}
    config = shape | {"model_type": "qwen2", "quantization_config": {"quant_method": "awq"}}
    site.pages = {"/a/b/config.json": (200, config), "/a/b/model.safetensors": (200, {})}
    found = doctor("model.base=a/b", "suites.0.source=gsm8k")
    assert not found.broken and "qwen2, awq, of about 7.6 billion" in found.ok["model"]
    assert "no chat template" in found.warning["model"] and "too large" in found.warning["model"]
    assert "not counted" in found.ok["suites"]
    assert [method for method, path in site.asked if "safetensors" in path] == ["HEAD"]
    config["quantization_config"] = {"quant_method": "gptq"}
    assert "cannot read gptq" in doctor("model.base=a/b").broken["model"]
    site.pages = {"/a/b/config.json": (401, {})}
    assert "HF_TOKEN" in doctor("model.base=a/b").broken["model"]


def test_the_count_of_parameters_is_near_the_real_one(tiny_model, load_plain):
    network = load_plain(tiny_model())
    assert model._parameters(network.config.to_dict()) == pytest.approx(network.num_parameters(), rel=0.01)


def test_a_stored_adapters_rank_counts_beside_the_configured_one(doctor, sound):
    assert "--max-lora-rank 32" in doctor("train.rank=17").warning["adapter"]
    (folder := Path("work/adapters/adapter-1")).mkdir(parents=True)
    (folder / "adapter_config.json").write_text('{"r": 64}')
    (folder / "adapter_model.safetensors").touch()
    assert "--max-lora-rank 64" in doctor().warning["adapter"]
    shutil.rmtree(folder)
    assert "adapter" not in doctor().warning


def test_servers_that_answer(doctor, sound, site, postgres_url):
    site.pages = {
        "/v1/models": (200, {"data": [{"id": "base"}]}),
        "/api/2.0/mlflow/experiments/get-by-name": (404, {"error_code": "RESOURCE_DOES_NOT_EXIST"}),
    }
    named = f"serve.upstream.url={site.url}/v1", f"tracking.uri={site.url}", f"database={postgres_url}"
    found = doctor(*named)
    assert not found.broken and "serves base" in found.ok["serve.upstream"]
    assert "answers" in found.ok["tracking"] and {method for method, _ in site.asked} == {"GET"}
    found = doctor(*named, "serve.upstream.model=other")
    assert "nothing yet" in found.ok["database"] and "does not list other" in found.warning["serve.upstream"]


def test_servers_that_fail_are_named_without_their_secrets(doctor, sound, site, unused_port, monkeypatch):
    monkeypatch.setitem(os.environ, "MINE", "opensesame")
    site.pages = {"/v1/models": (500, {"error": "opensesame is unknown here"})}
    found = doctor(
        f"serve.upstream={{url: '{site.url}/v1', key_variable: MINE}}",
        f"routing.stronger.url=http://127.0.0.1:{unused_port}/v1",
        f"tracking.uri=http://me:hunter2@127.0.0.1:{unused_port}",
        f"database=postgresql://me@127.0.0.1:{unused_port}/state",
    )
    assert set(found.broken) == {"serve.upstream", "routing.stronger", "tracking", "database"}
    assert "is unknown here" in found.broken["serve.upstream"]
    assert "opensesame" not in found.text and "hunter2" not in found.text
