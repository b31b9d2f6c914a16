import json
import signal
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from verdigris.core.errors import InputError, VerdigrisError
from verdigris.core.records import Question
from verdigris.core.settings.models import DecodingSettings, EndpointSettings
from verdigris.inference.endpoint import Endpoint


def completion(text, finish_reason="stop"):
    logprobs = {"content": [{"token": text, "logprob": -0.25}]}
    return 200, {
        "choices": [{"message": {"content": text}, "finish_reason": finish_reason, "logprobs": logprobs}]
    }


@pytest.fixture
def ask():
    """Ask a loopback server, which answers with `respond(prompt, body, headers)`."""
    servers = []

    def ask(respond, prompts, **settings):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                found = self.path == "/v1/chat/completions?api-version=1"
                status, reply = (
                    respond(body["messages"][-1]["content"], body, self.headers) if found else (404, {})
                )
                self.send_response(status)
                self.send_header("Retry-After", "0")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1/?api-version=1"
        endpoint = Endpoint(url, "blue", EndpointSettings(**settings))
        return endpoint.answer([Question(prompt=prompt) for prompt in prompts], DecodingSettings())

    yield ask
    for server in servers:
        server.shutdown()
        server.server_close()


def test_calls_run_together_and_come_back_in_order(ask, monkeypatch):
    monkeypatch.setenv("VERDIGRIS_API_KEY", "key")
    together = threading.Barrier(4, timeout=20)

    def respond(prompt, body, headers):
        together.wait()
        return completion(f"{prompt} {body['model']} {body['temperature']} {headers['Authorization']}")

    replies = ask(respond, "abcdefgh", concurrency=4)
    assert [reply.text for reply in replies] == [f"{letter} blue 0 Bearer key" for letter in "abcdefgh"]
    assert replies[0].token_logprobs == (-0.25,)


def test_passing_faults_are_retried_and_lasting_ones_count(ask):
    calls = Counter()

    def respond(prompt, *_):
        calls[prompt] += 1
        if prompt == "slow" and calls[prompt] == 1:
            time.sleep(2.5)
        faults = {
            "down": (503, {}),
            "bad": (400, {}),
            "odd": (200, {"choices": []}),
            "long": completion("x", "length"),
        }
        return (429, {}) if prompt == "busy" and calls[prompt] < 3 else faults.get(prompt, completion("ok"))

    replies = ask(respond, ["busy", "slow", "down", "bad", "odd", "long"], retries=2, timeout_seconds=2)
    assert [reply.finish_reason for reply in replies] == ["stop", "stop", "error", "error", "error", "length"]
    assert calls == {"busy": 3, "slow": 2, "down": 3, "bad": 1, "odd": 1, "long": 1}


def test_a_server_without_logprobs_still_answers(ask):
    def respond(prompt, body, headers):
        refusal = 400, {"error": "logprobs is not supported"}
        return refusal if "logprobs" in body else (200, {"choices": [{"message": {"content": "ok"}}]})

    assert [(reply.text, reply.token_logprobs) for reply in ask(respond, "ab")] == [("ok", ())] * 2


def test_options_that_openai_refuses_are_dropped_or_renamed(ask):
    def respond(prompt, body, headers):
        if "logprobs" in body:
            return 403, {"error": {"message": "You are not allowed to request logprobs from this model"}}
        if "max_tokens" in body:
            return 400, {"error": {"message": "Unsupported parameter. Use 'max_completion_tokens' instead."}}
        return completion(str(body["max_completion_tokens"]))

    assert [reply.text for reply in ask(respond, "abc")] == ["512"] * 3


def test_an_aborted_answer_is_a_failed_call_and_a_refusal_is_an_answer(ask):
    refusal = 200, {"choices": [{"message": {"content": None, "refusal": "No."}, "finish_reason": "stop"}]}
    replies = ask(lambda prompt, *_: completion("4", "abort") if prompt == "a" else refusal, "ab")
    assert [(reply.text, reply.finish_reason) for reply in replies] == [("", "error"), ("No.", "stop")]


def test_ctrl_c_stops_the_calls(ask):
    asked, release = [], threading.Event()

    def respond(prompt, *_):
        asked.append(prompt)
        if len(asked) == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            release.wait(20)
        return completion("ok")

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    with pytest.raises(KeyboardInterrupt):
        ask(respond, "abc", concurrency=1)
    signal.signal(signal.SIGINT, usual)
    release.set()
    assert asked == ["a"]


def test_a_malformed_key_is_not_quoted(ask, monkeypatch):
    monkeypatch.setenv("VERDIGRIS_API_KEY", "s3cret\nmore")
    with pytest.raises(InputError, match="line break") as error:
        ask(lambda *_: completion("ok"), "a")
    assert "s3cret" not in str(error.value)


def test_a_wrong_key_or_a_dead_server_is_an_error_and_not_a_bad_model(ask):
    with pytest.raises(InputError, match="HTTP 401"):
        ask(lambda *_: (401, {}), "ab")
    with pytest.raises(VerdigrisError, match="no call succeeded"):
        ask(lambda *_: (500, {}), "ab", retries=0)
