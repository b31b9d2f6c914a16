import hashlib
import hmac
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from verdigris.core.records import ModelVersion
from verdigris.core.settings.root import Settings
from verdigris.pipeline import webhook
from verdigris.pipeline.unattended.facts import schedule_facts
from verdigris.pipeline.unattended.failures import note_failure
from verdigris.pipeline.webhook import deliver_events
from verdigris.pipeline.workspace import Workspace


def later(workspace, seconds):
    clock = workspace.store.clock
    workspace.store.clock = lambda: clock() + seconds


def test_each_kind_is_told_once_signed_and_without_history(workspace, receiver, monkeypatch):
    monkeypatch.setenv(webhook.SECRET, "key")
    store, base = workspace.store, ModelVersion(base_hash="b")
    store.conclude(1, "rejected", "Long ago.")
    later(workspace, 3600)
    store.promote(2, base, ModelVersion(base_hash="b", adapter_hash="a"), "Better.")
    store.note("pause", "Not news.", "operator")
    store.roll_back("<!channel> & all")
    store.conclude(3, "rejected", "Worse.")
    store.note("failure", "The disk is full.", "cycle")
    deliver_events(workspace)
    deliver_events(workspace)
    assert [each["event"] for each in receiver.heard] == ["promotion", "rollback", "rejection", "failure"]
    assert (
        receiver.heard[1]["text"] == "verdigris, cycle 2: GREEN was rolled back. &lt;!channel&gt; &amp; all"
    )
    headers, body = receiver.raw[0]
    assert headers["X-Verdigris-Signature"] == "sha256=" + hmac.new(b"key", body, hashlib.sha256).hexdigest()


@pytest.mark.parametrize("address", ["http://127.0.0.1:{port}/s3cret", "s3cret", "http://[s3cret", None])
def test_a_receiver_that_fails_misses_nothing(workspace, receiver, monkeypatch, capsys, unused_port, address):
    for number in range(3):
        workspace.store.note("failure", str(number), "cycle")
    with monkeypatch.context() as broken:
        broken.setattr(receiver, "answer", lambda: 500)
        if address:
            broken.setenv(webhook.URL, address.format(port=unused_port))
        for _ in range(20):
            deliver_events(workspace)
    said, facts = capsys.readouterr().err, schedule_facts(workspace)["webhook"]
    assert 0 < said.count("was not told") < 6 and "s3cret" not in said + facts["problem"]
    assert facts["waiting"] == 3
    later(workspace, 300)
    deliver_events(workspace)
    assert [each["reason"] for each in receiver.heard] == ["0", "1", "2"]
    assert schedule_facts(workspace)["webhook"] == {"waiting": 0, "problem": None}


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_several_senders_keep_the_order(tmp_path, receiver, request, database):
    url = request.getfixturevalue("postgres_url") if database == "postgres" else None
    senders = [Workspace(Settings(workspace=tmp_path, database=url)) for _ in range(4)]
    for number in range(12):
        senders[number % 4].store.note("failure", str(number), "cycle")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda sender: webhook._deliver(sender, webhook.os.environ[webhook.URL]), senders))
    assert [int(each["reason"]) for each in receiver.heard] == list(range(12))


def test_a_sender_that_hangs_holds_no_one_up_and_its_event_is_sent_again(workspace, receiver, monkeypatch):
    monkeypatch.setattr(webhook, "_PATIENCE_SECONDS", 0.01)
    arrived, released = threading.Event(), threading.Event()
    receiver.answer = lambda: arrived.set() or (released.wait() and 500)
    workspace.store.note("failure", "Once.", "cycle")
    deliver_events(workspace)
    assert arrived.wait(30)
    receiver.answer = lambda: 200
    monkeypatch.setattr(webhook, "_PATIENCE_SECONDS", 30)
    later(workspace, 31)
    deliver_events(workspace)
    released.set()
    assert [each["reason"] for each in receiver.heard] == ["Once."]


def test_each_field_s_repeating_fault_is_noted_once_a_day(workspace):
    law = Workspace(workspace.settings, "law")
    for each in (workspace, law):
        each.store.begin_cycle("base", ModelVersion(base_hash="b"))
    for each in (workspace, law) * 3:
        note_failure(each, "The disk is full.")
    assert [(event.field, event.cycle) for event in workspace.store.events()] == [("general", 1), ("law", 2)]
