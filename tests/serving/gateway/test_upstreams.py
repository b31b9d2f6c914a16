"""Loading, proving and unloading adapters on other servers."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import httpx
import openai
import pytest

from verdigris.core.files import write_records
from verdigris.core.records import Pair
from verdigris.inference.adapter_files import WEIGHTS, adapter_hash
from verdigris.pipeline.workspace import Workspace
from verdigris.serving import fleet
from verdigris.serving.probe import Sample, Step, differs


def test_green_is_loaded_under_its_name_and_probed_on_its_own_pairs(site, vllm, until):
    caller = site.serve(upstream={"adapter_folder": "/mnt/adapters/"})
    pairs = [Pair(prompt="x" * length, chosen="a", rejected="b") for length in [*range(20, 0, -1), 1]]
    write_records(site.workspace.cycle_folder(1) / "pairs.jsonl", pairs)
    green = site.roll_out(share=1.0)
    until(lambda: caller.ask().model == green.name)
    assert vllm.loads == [{"lora_name": green.name, "lora_path": f"/mnt/adapters/{green.name}"}]
    probes = {each["messages"][0]["content"] for each in vllm.requests if each.get("temperature") == 0}
    assert probes == {"x" * length for length in range(1, 9)}


def test_pairs_that_the_server_refuses_do_not_keep_an_adapter_out(site):
    blue = site.promoted()
    write_records(
        site.workspace.cycle_folder(1) / "pairs.jsonl", [Pair(prompt="too long", chosen="a", rejected="b")]
    )
    assert site.serve().ask().text == f"I am {blue.name}"


@pytest.mark.parametrize(
    ("flaw", "said"),
    [
        ("applies_adapters", "answers as the base"),
        ("has_adapter_api", "--enable-lora"),
        ("takes_the_rank", "higher --max-lora-rank"),
        ("sees_adapters", "serve.upstream.adapter_folder"),
    ],
)
def test_a_green_that_is_not_really_served_gets_no_traffic_until_it_is(site, vllm, until, flaw, said):
    setattr(vllm, flaw, False)
    green = site.roll_out(share=1.0)
    caller = site.serve()
    assert caller.ask().model == site.base.name and site.stored()[0].draw is None
    assert said in until(lambda: site.traffic.running()[0].problem)
    assert caller.health()["status"] == "degraded"
    setattr(vllm, flaw, True)
    until(lambda: caller.ask().model == green.name)
    until(lambda: site.traffic.running()[0].problem is None)


def test_one_model_under_several_names_needs_no_setting(site, vllm):
    vllm.names = ["mine", "gpt-4o"]
    assert site.serve().ask().text == "I am base" and vllm.requests[-1]["model"] == "mine"


def test_a_model_that_only_thinks_is_probed_by_its_thoughts(site, vllm):
    green = site.roll_out(share=1.0)
    vllm.faults = {"base": "thinks", green.name: "thinks"}
    reply = site.serve().create()
    assert (reply.model, reply.choices[0].message.reasoning) == (green.name, f"I am {green.name}")


def test_the_upstreams_key_goes_to_no_other_server(site, vllm, make_stand_in, monkeypatch):
    monkeypatch.setenv("VERDIGRIS_API_KEY", "secret")
    green, own, vllm.key = site.roll_out(share=1.0), make_stand_in(), "secret"
    own.adapters["merged"] = "/models/merged"
    caller = site.serve(upstream={"servers": {green.name: {"url": own.url, "model": "merged"}}})
    assert caller.ask().text == "I am merged"
    assert (vllm.keys_sent, own.keys_sent) == ({"Bearer secret"}, {None})


def test_the_base_never_stands_in_for_a_promoted_blue(site, vllm, until, monkeypatch):
    monkeypatch.setattr(fleet, "_RECHECK_SECONDS", 0.1)
    blue = site.promoted()
    caller = site.serve()
    assert caller.ask().text == f"I am {blue.name}"
    vllm.applies_adapters = False
    until(lambda: caller.http.get("/health").status_code == 503)
    with pytest.raises(openai.InternalServerError, match="cannot be served"):
        caller.ask()


def test_an_adapter_that_changed_on_disk_is_not_loaded(site, vllm):
    (site.workspace.adapter_folder(site.promoted()) / WEIGHTS).write_text("other")
    assert "changed since it was trained" in site.serve().health()["problems"][0] and not vllm.loads


@pytest.mark.parametrize("stream", [False, True])
def test_a_server_that_restarts_gets_its_adapter_again(site, vllm, stream):
    blue = site.promoted()
    caller = site.serve()
    vllm.stop()
    assert caller.post(stream=stream).status_code == 502
    vllm.start()
    with ThreadPoolExecutor(4) as threads:
        assert {each.text for each in threads.map(caller.ask, [stream] * 4)} == {f"I am {blue.name}"}
    assert len(vllm.loads) == 2


def test_a_gateway_may_start_before_its_server(site, vllm, until):
    blue = site.promoted()
    vllm.stop()
    caller = site.serve()
    assert (
        caller.health()["status"] == "unavailable" and "cannot be reached" in caller.health()["problems"][0]
    )
    vllm.start()
    until(lambda: caller.post().headers.get("x-verdigris-version") == blue.name)


def test_an_adapter_is_unloaded_only_when_its_requests_have_ended(site, vllm, until):
    first, second = site.promoted("first"), site.promoted("second")
    caller = site.serve()
    vllm.faults[second.name] = "stall"
    with caller.create(stream=True) as chunks:
        caller.admin("rollback")
        assert caller.ask().text == f"I am {first.name}"
        rolled_back = site.store.clock()
        until(lambda: site.traffic.running()[0].seen > rolled_back + 0.3)
        assert second.name in vllm.adapters
        vllm.release.set()
        assert list(chunks)[-1].choices[0].finish_reason == "stop"
    until(lambda: list(vllm.adapters) == [first.name])


def test_llama_cpp_is_told_every_scale_by_the_numbers_that_it_has_now(site, vllm):
    green = site.roll_out(share=1.0)
    vllm.llama_files = ["/models/other.gguf", f"/models/{green.name}.gguf"]
    caller = site.serve(upstream={"adapters": "llama.cpp"})
    assert caller.ask().text == f"I am {green.name}"
    vllm.llama_files.reverse()
    assert caller.ask(stream=True).text == f"I am {green.name}"
    del vllm.llama_files[0]
    assert caller.ask().text == "I am base" and site.stored()[-1].failed


def test_when_greens_own_server_dies_its_failures_go_on_counting(site, make_stand_in, until, monkeypatch):
    monkeypatch.setattr(fleet, "_RECHECK_SECONDS", 0)
    green, own = site.roll_out(share=1.0), make_stand_in()
    own.adapters["merged"] = "/models/merged"
    caller = site.serve(upstream={"servers": {green.name: {"url": own.url, "model": "merged"}}})
    assert (caller.ask().text, caller.ask().model) == ("I am merged", green.name)
    own.stop()
    until(lambda: caller.ask().text == "I am base" and site.traffic.running()[0].problem)
    assert {(each.draw.side, each.failed) for each in site.stored()[2:]} == {("green", True)}


def noisy_run(random, noise, shift=0.0):
    """Of a model so sure that a shift shows only in its runners-up."""

    def step():
        return Step("a", {"a": -0.001} | {token: -9 - shift + random.gauss(0, noise) for token in "bcde"})

    return [Sample("text", [step() for _ in range(10)]) for _ in range(8)]


@pytest.mark.parametrize("noise", [0, 0.001, 0.03, 0.1])
def test_the_probe_tells_a_shift_from_noise(noise):
    random = Random(0)
    for _ in range(30):
        base = [noisy_run(random, noise) for _ in range(2)]
        assert not differs([noisy_run(random, noise + 0.005) for _ in range(2)], base)
        assert differs([noisy_run(random, noise, 0.1 + 10 * noise) for _ in range(2)], base)


def test_the_probe_is_not_fooled_by_a_tie_or_by_unsteady_text():
    base = [Sample("ab", [Step("a", {"a": -0.69, "c": -0.7}), Step("b", {"b": -0.1})])]
    tie = [Sample("cd", [Step("c", {"c": -0.68, "a": -0.71}), Step("d", {"d": -3.0})])]
    swap = [Sample("cd", [Step("c", {"c": -0.1, "a": -3.0})])]
    assert not differs([tie, tie], [base, base])
    assert differs([swap, swap], [[Sample("ab", [Step("a", {"a": -0.1, "c": -3.0})])]] * 2)

    def runs(*texts):
        return [list(map(Sample, text)) for text in texts]

    assert differs(runs("abX", "abX"), runs("abc", "abc"))
    assert not differs(runs("abc", "abc"), runs("abc", "abc"))
    assert not differs(runs("abX", "abc"), runs("abc", "abc"))
    assert not differs(runs("abX", "abX"), runs("abc", "aYc"))


def test_the_embedded_model_is_the_default_upstream(site, tiny_model, random_adapter):
    site.given |= {"model": {"base": str(tiny_model())}, "serve": {"upstream": {}}}
    site.base = Workspace(site.settings()).blue()
    adapter = random_adapter(tiny_model())
    green = site.base.model_copy(update={"adapter_hash": adapter_hash(adapter)})
    shutil.copytree(adapter, site.workspace.adapter_folder(green))
    site.roll_out(green, share=1.0, field="law")
    caller, asked = site.serve(), {"temperature": 0, "max_tokens": 12, "logprobs": True}
    blue, lawyer = (caller.ask(metadata={"field": field}, **asked) for field in ("general", "law"))
    assert (blue.model, lawyer.model) == (site.base.name, green.name) and blue.text != lawyer.text
    assert caller.ask(stream=True, metadata={"field": "law"}, **asked).text == lawyer.text
    assert site.stored()[1].mean_logprob == pytest.approx(site.stored()[2].mean_logprob, abs=1e-4)


def test_transformers_serve_as_the_upstream(site, tiny_model, unused_port, until):
    model, url = str(tiny_model()), f"http://127.0.0.1:{unused_port}"
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--device", "cpu"]
    command += ["--host", "127.0.0.1", "--port", str(unused_port)]
    server = site.stack.enter_context(subprocess.Popen(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}))
    site.stack.callback(server.kill)
    green = site.roll_out(share=1.0)
    upstream = {"url": f"{url}/v1", "model": model}
    caller = site.serve(upstream=upstream)
    until(lambda: server.poll() is not None or caller.health()["status"] == "degraded", 180)

    asked = {"messages": [{"role": "user", "content": "What is it?"}], "temperature": 0, "max_tokens": 6}
    direct = httpx.post(f"{url}/v1/chat/completions", json=asked | {"model": model}, timeout=60).json()
    assert caller.ask(**asked).text == direct["choices"][0]["message"]["content"] != ""
    streamed = caller.ask(stream=True, **asked)
    stored = site.traffic.get(streamed.id).served
    assert streamed.text and (stored.interaction.response, stored.failed) == (streamed.text, False)
    assert stored.draw is None
    until(lambda: "serve.upstream.servers" in str(caller.health()))
    # It gives no logprobs, so this is the probe by text.
    pretender = site.serve(upstream=upstream | {"servers": {green.name: upstream}})
    assert "answers as the base" in pretender.health()["problems"][0]
