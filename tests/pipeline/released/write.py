"""Writes RELEASE.tar.xz beside this file, with whichever Verdigris is imported. Run it at each release:

    python tests/pipeline/released/write.py 0.3.0

It holds a used workspace, the tiny models and inputs that it needs, and what the release reported of it.
"""

import getpass
import json
import os
import random
import re
import socket
import sqlite3
import string
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import chdir, closing, contextmanager
from pathlib import Path

import httpx

# A folder's absolute path would end up in the adapters, and in their hashes. A hub name does not.
BASE = "example/tiny"
# Stands for the scratch folder in MLflow's data. Nobody can create it.
NOWHERE = "/dev/null/release"
SETTINGS = {
    "workspace": "work",
    "model": {"base": BASE, "device": "cpu"},
    "logs": {"paths": ["desk.jsonl"]},
    "suites": [{"source": "jars.jsonl", "claims": False, "collect": 24, "development": 8, "evaluation": 40}],
    "decoding": {"max_new_tokens": 8},
    "collect": {"samples": 4, "temperature": 1},
    "checks": {"embedding_model": "embedder"},
    "pairs": {"replay_share": 0, "cold_share": 0},
    "train": {"learning_rate": 0.01, "rank": 2, "alpha": 8, "epochs": 6},
    "rollout": {"canary_share": 0.3, "feedback_seconds": 2, "latency_ratio": 100},
    "traffic": {"retention_days": None},
    "calibrator": {"columns": {"rating": "rating"}, "min_labels": 1000},
    "routing": {"specialists": ["law"]},
    "schedule": {"timezone": "UTC"},
    "agent": {
        "corrections": {"enabled": True},
        "memory": {"kinds": ["episodic", "working"]},
        "traits": {"enabled": True},
    },
}
LEFT_OUT = ("-wal", "-shm", ".lock", "reserve")
REMEMBERED = {"correction", "event", "working"}
TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


def question(thing, number):
    return f"What is in {thing} {number}?"


def write_model(folder):
    """It says 3 of boxes and 7 of jars, more often than not. The right answers are the other way round."""
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    special = ["</s>", "<unk>", "<|system|>", "<|user|>", "<|assistant|>"]
    words = [*special, "What", "is", "in", "box", "jar", "?", "The", "answer", "Say", *string.digits]
    pieces = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "<unk>"))
    pieces.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Whitespace(), pre_tokenizers.Digits(True)])
    pieces.add_special_tokens(special)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=pieces, eos_token="</s>", chat_template=TEMPLATE)
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    network = LlamaForCausalLM(LlamaConfig(vocab_size=len(words), bos_token_id=None, eos_token_id=0, **shape))
    optimizer = torch.optim.AdamW(network.parameters(), lr=1e-2)
    settling = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, 200)
    for step in range(200):
        number = step * 37 % 2500
        asked = [(question("box", number), answer) for answer in "33337"]
        asked += [(question("jar", number), answer) for answer in "77773"]
        for examples in (asked, [(f"Say {answer}", answer) for answer in "37"]):
            turns = [
                [{"role": "user", "content": text}, {"role": "assistant", "content": f"The answer is {n}"}]
                for text, n in examples
            ]
            tokens = tokenizer.apply_chat_template(turns, return_tensors="pt")["input_ids"]
            network(input_ids=tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        settling.step()
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def write_embedder(folder):
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper, save
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers

    letters = ["[UNK]", *string.ascii_letters, *string.digits]
    tokenizer = Tokenizer(models.WordLevel({each: number for number, each in enumerate(letters)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"\w"), "removed", invert=True)
    table = np.random.default_rng(0).standard_normal((len(letters), 16), dtype=np.float32)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "letters",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [None, None])],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, [None, None, 16])],
        [numpy_helper.from_array(table, "table")],
    )
    folder.mkdir()
    network = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    save(network, folder / "model.onnx")
    tokenizer.save(str(folder / "tokenizer.json"))


def write_lines(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_inputs(hub):
    write_model(Path("model"))
    cached = hub / f"models--{BASE.replace('/', '--')}"
    for folder in ("refs", "snapshots"):
        (cached / folder).mkdir(parents=True)
    (cached / "refs/main").write_text("0" * 40)
    (cached / "snapshots" / ("0" * 40)).symlink_to(Path("model").resolve())
    write_embedder(Path("embedder"))
    for name, thing, right in (("boxes.jsonl", "box", "7"), ("jars.jsonl", "jar", "3")):
        write_lines(name, ({"prompt": question(thing, n), "reference": right} for n in range(2500)))
    draw = random.Random(0)
    advice = [
        {"id": f"{rule}-{style}", "prompt": f"Does rule {rule} apply?", "response": answer, "field": "law"}
        | {"rating": int(draw.random() < 0.7)}
        for rule in range(20)
        for style, answer in enumerate(["Yes, it plainly does.", "It seems not: see Section 4 [1]."])
    ]
    write_lines("desk.jsonl", advice)
    write_lines("labels.jsonl", ({"id": each["id"], "correct": draw.random() < 0.7} for each in advice[10:]))
    Path("verdigris.yaml").write_text(json.dumps(SETTINGS, indent=2))


@contextmanager
def running(*arguments):
    with subprocess.Popen([sys.executable, "-P", "-m", "verdigris.pipeline.cli", *arguments]) as process:
        try:
            yield
        finally:
            process.terminate()


def wait_for(found):
    deadline = time.monotonic() + 120
    while not (result := found()):
        assert time.monotonic() < deadline, "it never came"
        time.sleep(1)
    return result


def use_the_gateway(address):
    with httpx.Client(base_url=f"{address}/v1", timeout=60, trust_env=False) as client:
        for number in range(9000, 9024):
            field = {0: {"field": "law"}, 1: {}}.get(number % 8, {"field": "general"})
            request = {
                "model": "verdigris",
                "messages": [{"role": "user", "content": question("jar", number)}],
                "temperature": 0,
                "user": f"user-{number}",
                "metadata": {"session": f"visit-{number}", "identity": "desk"} | field,
            }
            reply = client.post("chat/completions", json=request).raise_for_status().json()
            feedback = {"id": reply["id"], "reference": "3", "rating": "up" if number % 3 else "down"}
            client.post("feedback", json=feedback).raise_for_status()


def use_a_workspace():
    """In the end the adapter for boxes serves, and one for jars is in its canary."""
    from readings import read, verdigris

    def now(name):
        return read(name, time.time())

    boxes = "--set=suites.0.source=boxes.jsonl"
    verdigris("label", "--import", "labels.jsonl")
    verdigris("calibrate")
    learns_nothing = ("--set=train.learning_rate=1.0e-9", "--set=suites.0.evaluation=250")
    verdigris("cycle", "--new", boxes, *learns_nothing, status=3)
    verdigris("cycle", "--new", boxes)
    verdigris("cycle", "--new")
    verdigris("rollback", "--reason", "Too keen.")
    verdigris("routing", "fit")
    verdigris("cycle", "--new", "--set=seed=1", "--set=rollout.traffic=live")
    with running("serve", "--port=0"):
        (gateway,) = wait_for(lambda: now("status")[0]["gateways"])
        use_the_gateway(gateway["address"])
        wait_for(lambda: {entry["kind"] for entry in now("agent")["entries"]} >= REMEMBERED)
        wait_for(lambda: all(call["verdict"] for call in now("traffic")))
        wait_for(lambda: now("status")[0]["rollouts"][0]["requests"])
    verdigris("pairs", "--field=law")  # A specialist's unfinished cycle, with its copy of the traffic.
    with running("schedule", "--set=routing.specialists=[]"):
        wait_for(lambda: now("status")[0]["schedule"]["last_status"] is not None)
    verdigris("schedule", "pause")
    status = wait_for(lambda: not (status := now("status")[0])["gateways"] and status)
    outcomes = [cycle["outcome"] for cycle in status["cycles"]]
    assert outcomes == ["rejected", "promoted", "rolled_back", "rolling_out"], outcomes


def write_report():
    from readings import NAMES, read

    now = time.time()
    readings = {name: read(name, now) for name in NAMES}
    Path("reported.json").write_text(json.dumps({"time": now, "readings": readings}, indent=1))


def settle(scratch):
    """Leave each database as one file. MLflow alone may know where the workspace was."""
    with closing(sqlite3.connect("work/state.db")) as state:
        assert state.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
    with closing(sqlite3.connect("work/mlflow.db")) as old:
        script = "\n".join(old.iterdump())
    Path("work/mlflow.db").unlink()
    with closing(sqlite3.connect("work/mlflow.db")) as new:
        new.executescript(script.replace(scratch, NOWHERE))
    for file in filter(Path.is_file, Path("work/artifacts").rglob("*")):
        file.write_bytes(file.read_bytes().replace(scratch.encode(), NOWHERE.encode()))


def pack(archive, private):
    def anonymous(entry):
        return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)

    files = [path for path in sorted(Path().rglob("*")) if not path.name.endswith(LEFT_OUT)]
    for file in filter(Path.is_file, files):
        assert not (leak := re.search(private.encode(), file.read_bytes())), f"{file} holds {leak[0]}"
    with tarfile.open(archive, "w:xz", preset=9) as packed:
        for path in files:
            packed.add(path, recursive=False, filter=anonymous)


def private_words(scratch):
    folders = (scratch, sys.prefix, Path(__file__).resolve().parents[3], f"{Path.home()}/", *sys.path[1:])
    # A shorter name turns up by chance among the weights, and "root" in any style sheet.
    names = {name for name in (socket.gethostname(), getpass.getuser()) if len(name) > 4} - {"localhost"}
    return "|".join([*(re.escape(str(each)) for each in folders), *(rf"\b{re.escape(n)}\b" for n in names)])


def main(release):
    archive = Path(__file__).resolve().with_name(f"{release}.tar.xz")
    with tempfile.TemporaryDirectory() as scratch:
        scratch = Path(scratch).resolve()
        private = private_words(scratch)
        for name in [name for name in os.environ if name.startswith(("VERDIGRIS_", "MLFLOW_"))]:
            del os.environ[name]
        os.environ |= {
            "HF_HUB_CACHE": str(scratch / "hub"),
            "HF_HUB_OFFLINE": "1",
            "VERDIGRIS_CACHE": str(scratch / "cache"),
            "VERDIGRIS_ADMIN_TOKEN": "not stored",
            "LOGNAME": "someone",
        }
        (scratch / "project").mkdir()
        with chdir(scratch / "project"):
            write_inputs(scratch / "hub")
            use_a_workspace()
            write_report()
            settle(str(Path.cwd()))
            pack(archive, private)
    print(f"Wrote {archive.name}: {archive.stat().st_size:,} bytes.")


if __name__ == "__main__":
    main(*sys.argv[1:])
