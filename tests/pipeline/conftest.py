"""A tiny model with a real, learnable fault, and the command line run in an empty folder."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import yaml


def question(number):
    return f"What is in box {number}?"


@pytest.fixture(scope="session")
def mistaken_model(tmp_path_factory, tiny_model, make_tokenizer):
    """To any question it says 3 a little more often than 7, and every right answer is 7."""
    import torch
    from transformers import AutoModelForCausalLM

    tokenizer = make_tokenizer()
    network = AutoModelForCausalLM.from_pretrained(tiny_model(initializer_range=0.02))
    optimizer = torch.optim.AdamW(network.parameters(), lr=3e-3)
    for step in range(300):
        asked = [(question(step * 37 % 1000), n) for n in (3, 3, 3, 7, 7)]
        # Having to tell the two apart somewhere leaves a small adapter something to work with.
        told = [(f"Say {n} for box {step}", n) for n in (3, 7)]
        for examples in (asked, told):
            turns = [
                [{"role": "user", "content": text}, {"role": "assistant", "content": f"The answer is {n}"}]
                for text, n in examples
            ]
            tokens = tokenizer.apply_chat_template(turns, return_tensors="pt")["input_ids"]
            network(input_ids=tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    folder = tmp_path_factory.mktemp("mistaken")
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(autouse=True)
def no_real_webhook(monkeypatch):
    monkeypatch.delenv("VERDIGRIS_WEBHOOK_URL", raising=False)
    monkeypatch.delenv("VERDIGRIS_WEBHOOK_SECRET", raising=False)


@pytest.fixture
def receiver(monkeypatch, no_real_webhook):
    """The configured webhook. `answer` gives each call's status, and `heard` has those that got a 200."""
    state = SimpleNamespace(heard=[], raw=[], answer=lambda: 200)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if (status := state.answer()) == 200:
                state.heard.append(json.loads(body))
                state.raw.append((self.headers, body))
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("VERDIGRIS_WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/hook/s3cret")
        yield state
        server.shutdown()


@pytest.fixture
def verdigris(tmp_path, monkeypatch, capsys):
    from verdigris.pipeline.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["verdigris", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return run


@pytest.fixture
def write_lines(tmp_path):
    def write(name, rows):
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return name

    return write


@pytest.fixture
def configure(tmp_path, mistaken_model, write_lines):
    def write(**changes):
        tasks = ({"prompt": question(n), "reference": "7", "problem": f"box {n}"} for n in range(2500))
        suite = {
            "source": write_lines("boxes.jsonl", tasks),
            "claims": False,
            "collect": 24,
            "evaluation": 60,
        }
        settings = {
            "workspace": "work",
            "model": {"base": str(mistaken_model), "device": "cpu"},
            "suites": [suite],
            "decoding": {"max_new_tokens": 12},
            "collect": {"samples": 4, "temperature": 1},
            "train": {"learning_rate": 0.003, "rank": 4, "alpha": 8, "epochs": 6},
        }
        (tmp_path / "verdigris.yaml").write_text(yaml.safe_dump(settings | changes))

    return write
