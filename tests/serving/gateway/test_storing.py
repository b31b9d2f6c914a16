"""Records through a failing database, a killed process and two gateways."""

import asyncio
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import openai
import psycopg
import pytest
from sqlalchemy import event

from verdigris.core.live import GatewayRecord, Served
from verdigris.core.records import Interaction
from verdigris.serving import feedback_desk, recorder
from verdigris.serving.call_ids import new_call_id
from verdigris.serving.metrics import Metrics
from verdigris.serving.recorder import Recorder


def test_users_are_answered_while_the_database_is_locked(site, until, monkeypatch):
    monkeypatch.setattr(recorder, "_PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(feedback_desk, "_PATIENCE_SECONDS", 0.1)
    caller = site.serve(buffer_megabytes=0.009)
    with closing(sqlite3.connect(site.workspace.root / "state.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        ids = [caller.ask().id for _ in range(7)]
        assert caller.health()["status"] == "degraded"
        assert "4 wait in memory, and 3 did not fit" in caller.health()["problems"][0]
        assert caller.feedback(ids[0], rating=1).status_code == 503
    until(lambda: [each.interaction.id for each in site.stored()] == ids[:4])
    until(lambda: caller.feedback(ids[0], rating=1).status_code == 200 and caller.health()["status"] == "ok")
    assert "verdigris_lost_records_total 3.0" in caller.http.get("/metrics").text


@pytest.mark.parametrize("same_gateway", [True, False])
def test_feedback_waits_for_a_call_that_is_not_stored_yet(site, vllm, monkeypatch, same_gateway):
    monkeypatch.setattr(recorder, "_PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(feedback_desk, "_HEARTBEATS_SECONDS", 0)
    monkeypatch.setattr(feedback_desk, "_PATIENCE_SECONDS", 0.2)
    one = site.serve()
    two, vllm.faults["base"] = one if same_gateway else site.serve(), "stall"
    with one.create(stream=True) as chunks, ThreadPoolExecutor(1) as thread:
        id = next(chunks).id
        early = two.feedback(id, rating="up")
        assert (early.status_code, early.headers["retry-after"]) == (503, "1")
        assert two.feedback(new_call_id(time.time() - 3600), rating="up").status_code == 404
        monkeypatch.setattr(feedback_desk, "_PATIENCE_SECONDS", 60)
        waiting = thread.submit(two.feedback, id, rating="down")
        time.sleep(0.2)
        vllm.release.set()
        assert waiting.result().status_code == 200 and site.traffic.get(id).feedback.rating == 0


def test_a_silent_gateway_may_still_hold_a_call_and_a_stopped_one_does_not(site, monkeypatch):
    monkeypatch.setattr(feedback_desk, "_HEARTBEATS_SECONDS", 0)
    monkeypatch.setattr(feedback_desk, "_PATIENCE_SECONDS", 0.2)
    caller, last = site.serve(), time.time() - 15
    for seen, status in [(last, 503), (0, 404)]:
        site.traffic.report(GatewayRecord(id="other", address="", seen=seen, stored_until=last))
        assert caller.feedback(new_call_id(last + 1), rating="up").status_code == status


def test_records_wait_while_the_disk_is_full(site, until):
    caller, most_pages = site.serve(), [1]

    @event.listens_for(caller.gateway.store.engine, "checkout")
    def limit(connection, *_):
        connection.execute(f"PRAGMA max_page_count = {most_pages[0]}")

    reply = caller.ask(messages=[{"role": "user", "content": "long " * 100_000}])
    assert reply.text == "I am base" and not site.stored()
    until(lambda: "disk is full" in caller.health()["problems"][0])
    most_pages[0] = 10**6
    until(lambda: site.traffic.get(reply.id) and caller.health()["status"] == "ok")


def test_routes_hold_and_records_wait_while_postgres_is_away(make_site, postgres_url, postgres_server, until):
    site = make_site(postgres_url)
    blue, name = site.promoted(), site.store.engine.url.database
    caller = site.serve()
    earlier = caller.ask().id
    with psycopg.connect(host=postgres_server, user="verdigris", dbname="postgres", autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name]
        )
        until(lambda: "Routes cannot be read" in str(caller.health()))
        reply = caller.ask()
        assert reply.model == blue.name
        assert caller.feedback(earlier, rating=1).status_code == caller.admin("rollback").status_code == 503
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    until(lambda: site.traffic.get(reply.id) and caller.health()["status"] == "ok")


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_record_that_cannot_be_stored_takes_no_other_with_it(make_site, request, database):
    site = make_site(request.getfixturevalue("postgres_url") if database == "postgres" else None)
    calls = [
        Served(interaction=Interaction(id=id, prompt="Hello", response="").model_copy(update=flaw), time=1)
        for id, flaw in [
            ("first", {}),
            ("surrogate", {"response": "\ud800"}),
            ("nul", {"response": "\0"}),
            ("column", {"model": "\0" + "x" * 99}),
            ("last", {}),
        ]
    ]

    async def store():
        writer = Recorder(site.traffic, "gateway", 2**20, Metrics())
        for call in calls:
            writer.expect(call.interaction.id, call.time)
            writer.add(call, 0)
        task = asyncio.create_task(writer.run())
        await writer.flush(30)
        task.cancel()
        return writer.problem, writer.stored_until(5)

    assert asyncio.run(store()) == (None, 5)
    assert [each.interaction.id for each in site.stored() if not each.interaction.model] == [
        "first",
        "nul",
        "last",
    ]


def test_after_kill_9_the_phase_and_all_acknowledged_feedback_are_there(site, vllm, until):
    green = site.roll_out()
    caller, acknowledged = site.run(), []
    assert caller.admin("promote", force=True, reason="A test.").status_code == 200

    def user(_):
        with suppress(httpx.TransportError, openai.APIConnectionError):
            while True:
                id = caller.ask().id
                status = caller.feedback(id, reference="7").status_code
                assert status in (200, 503)  # A write may be slow, and then nothing is acknowledged.
                acknowledged.extend([id] * (status == 200))

    with ThreadPoolExecutor(4) as threads:
        users = threads.map(user, range(4))
        try:
            until(lambda: len(acknowledged) > 40)
        finally:
            caller.process.send_signal(signal.SIGKILL)
        list(users)

    again = site.run(port=httpx.URL(caller.address).port)
    assert {site.traffic.get(id).feedback.reference for id in acknowledged} == {"7"}
    assert again.admin("status").json()["rollouts"][0]["phase"] == "promoted"
    until(lambda: again.ask().model == green.name)
    assert len(vllm.loads) == 1

    vllm.faults = {"base": "stall", green.name: "stall"}
    with again.create(stream=True) as chunks:
        again.process.terminate()
        vllm.release.set()
        id = list(chunks)[-1].id
    assert again.process.wait(60) == 0 and not site.traffic.get(id).served.failed
    assert 0 in [each.seen for each in site.traffic.gateways()]


def test_two_gateways_share_one_rollout_through_postgres(make_site, postgres_url, vllm, until):
    site = make_site(postgres_url)
    one, two = site.run(), site.run()
    green = site.roll_out()
    for caller in (one, two):
        until(lambda caller=caller: caller.ask().model == green.name)
    assert len(vllm.loads) == 1 and len(two.admin("status").json()["gateways"]) == 2
    sides = [[caller.ask(user=f"user {i}").model for i in range(25)] for caller in (one, two)]
    assert sides[0] == sides[1] and set(sides[0]) == {green.name, site.base.name}
    id = one.ask().id
    assert two.feedback(id, correct=True).status_code == 200 and site.traffic.get(id).feedback.correct
    asked = time.time()
    until(lambda: site.traffic.stored_until() > asked)
    drawn = sum(each.draw is not None for each in site.stored())
    until(lambda: site.rollouts.of_cycle(1).state.early_requests == drawn)
    assert one.admin("rollback").status_code == 200
    until(lambda: 'green_share{field="general"} 0.0' in two.http.get("/metrics").text and not vllm.adapters)
    assert {two.ask(user=f"user {i}").model for i in range(25)} == {site.base.name}


def test_a_remote_gateway_loads_no_model_library(site):
    code = (
        "import sys, verdigris.serving.api.listening\n"
        "from verdigris.core.settings.root import Settings\n"
        "from verdigris.pipeline import gateway, workspace\n"
        "gateway.open_gateway(workspace.Workspace(Settings.model_validate_json(sys.argv[1])))\n"
        "print(*sys.modules)"
    )
    command = [sys.executable, "-c", code, site.settings().model_dump_json()]
    modules = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "aiohttp" in modules and not {"torch", "transformers", "huggingface_hub", "scipy"} & modules
