"""`train`, `evaluate` and `export`, on a small random model: start-up, and how the time grows with the input.

A random model gains nothing, so the gate refuses its merged exports. That is their last step.
"""

import json
import os
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from verdigris.core.files import write_records
from verdigris.inference.quantize import awq_is_installed

from ..train import short_pairs
from .letter_model import write_letter_model
from .timing import Timing, time_command


def measure(scale: int, folder: Path) -> Iterator[Timing]:
    pairs, items = 32 * scale, 40 * scale
    os.environ["VERDIGRIS_CACHE"] = str(folder / "cache")
    write_letter_model(folder / "model")
    write_records(folder / "pairs.jsonl", short_pairs(pairs))
    tasks = (json.dumps({"prompt": f"What is {n} + 17?", "reference": str(n + 17)}) for n in range(2 * items))
    (folder / "tasks.jsonl").write_text("\n".join(tasks))
    settings = {
        "model": {"base": "model", "device": "cpu"},
        "decoding": {"max_new_tokens": 16},
        "suites": [{"source": "tasks.jsonl", "held_out": True, "claims": False, "evaluation": items}],
    }
    (folder / "verdigris.yaml").write_text(json.dumps(settings))
    run, judged = partial(time_command, cwd=folder), f"{items} items"

    yield run("train --base", f"{pairs} pairs", "model", "--pairs", "pairs.jsonl", "--out", "green")
    yield run("evaluate", judged, "--adapter", "green", "--out", "local.jsonl")
    with _endpoint() as url:
        yield run("evaluate --endpoint", judged, url, "--model", "stub", "--out", "remote.jsonl")
    yield run("export --format adapter", "rank 16", "--adapter", "green", "--out", "adapter")
    for kind in ("merged", "awq") if awq_is_installed() else ("merged",):
        yield run(f"export --format {kind}", judged, "--adapter", "green", "--out", kind, exits=(0, 3, 4))


class _Answering(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"choices": [{"message": {"content": "It is 42."}}]}')

    def log_message(self, format: str, *args: object) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def _endpoint() -> Generator[str]:
    with _Server(("127.0.0.1", 0), _Answering) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()
