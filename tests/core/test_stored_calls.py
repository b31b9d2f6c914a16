"""The store's side of live traffic, where several gateways and operators meet."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic import command
from sqlalchemy import event, insert, select, text
from sqlalchemy.exc import DBAPIError

from verdigris.core import database
from verdigris.core.database import writing
from verdigris.core.live import Draw, Feedback, GatewayRecord, Served
from verdigris.core.records import Interaction, Verdict
from verdigris.core.store import Store
from verdigris.core.tables.live import interactions
from verdigris.core.traffic import Traffic, calls_of, shadow_id


def call(id, field="general", rollout=None, **details):
    draw = rollout and Draw(rollout=rollout, side="blue", green_probability=0.5)
    answer = Interaction(id=id, prompt="Which?", response="7", field=field)
    return Served(interaction=answer, time=1, draw=draw, **details)


def ids(calls):
    return [each.served.interaction.id for each in calls]


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    return Store(
        tmp_path / "state.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    )


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_calls_from_before_the_upgrade_get_their_problem(kind, tmp_path, request, monkeypatch):
    place = tmp_path / "state.db" if kind == "sqlite" else request.getfixturevalue("postgres_url")
    asked = {"prompt": 'Is \0 "problem":"this"?', "response": "7"}
    calls = [Served(interaction=Interaction(id=id, problem=id or None, **asked), time=1) for id in ("a", "")]
    with monkeypatch.context() as patch:
        patch.setattr(command, "upgrade", lambda config, _, real=command.upgrade: real(config, "2"))
        with Store(place).engine.begin() as connection:
            for each in calls:
                served = each.model_dump_json(exclude_defaults=True)
                same = {"time": 1, "changed": 1, "gateway": "", "field": "general", "stage": 0}
                connection.execute(insert(interactions).values(id=each.interaction.id, served=served, **same))
    store = Store(place)
    assert [each.served for each in Traffic(store).read()] == calls
    found = store.rows(select(*interactions.c["id", "problem"]))
    assert {row["id"]: row["problem"] for row in found} == {"a": "a", "": None}


def test_a_long_history_gives_its_two_ends_and_every_page(store):
    traffic, count = Traffic(store), 2003
    answers = (Interaction(id=str(n), prompt="", response="", model="blue") for n in range(count))
    traffic.record("one", [Served(interaction=each, time=count - int(each.id)) for each in answers])
    calls = list(traffic.read())
    assert ids(calls) == list(map(str, range(count)))
    judged = calls[:3] + calls[-3:]
    traffic.set_verdicts([(each, Verdict(status="passed"), 1 / each.served.time) for each in judged])
    assert traffic.utilities("blue", "general", 2) == [(time, 1 / time) for time in (1, 2, 2002, 2003)]
    assert [time for time, _ in traffic.utilities("blue", "general", 4)] == [1, 2, 3, 2001, 2002, 2003]
    assert (traffic.fields_judged("blue"), traffic.fields_judged("green")) == (["general"], [])


def test_calls_that_a_living_gateway_leaves_unchecked_are_taken_over(store):
    now = 1000
    store.clock = lambda: now
    traffic = Traffic(store)
    traffic.record("stuck", [call("theirs")])
    traffic.record("well", [call("ours")])

    def offered(most):
        traffic.report(GatewayRecord(id="stuck", address="", seen=now, stored_until=now))
        return ids(traffic.unchecked("well", most))

    assert offered(5) == ["ours"]
    now += 61
    assert offered(5) == ["ours", "theirs"]
    assert offered(1) == ["ours"]


def test_a_reply_is_found_with_the_tries_behind_its_shadow_copy(store):
    traffic, copy = Traffic(store), shadow_id("a")
    traffic.record("one", [call("a"), call(copy, copy_of="a"), call("try", copy_of=copy), call("b")])
    assert ids(traffic.read(*calls_of(id="a"))) == ["a", copy, "try"]


def test_evidence_that_is_not_utf_8_holds_up_no_verdict(store):
    traffic = Traffic(store)
    traffic.record("one", [call("a")])
    traffic.set_verdicts([(traffic.get("a"), Verdict(status="contradiction", evidence="é \ud800 \0"), 0.0)])
    assert traffic.get("a").verdict.evidence == "é \\ud800 \0"


def test_a_rollouts_fields_are_its_own(store):
    traffic = Traffic(store)
    calls = [("law", 1), ("art", 1), ("law", 1), ("medicine", 2), ("general", None)]
    traffic.record("one", [call(str(number), *each) for number, each in enumerate(calls)])
    assert [sorted(traffic.fields_in(number)) for number in (1, 2, 3)] == [["art", "law"], ["medicine"], []]


def test_finding_a_rollouts_fields_costs_no_more_as_its_calls_grow(tmp_path):
    store, steps = Store(tmp_path / "state.db"), []
    traffic = Traffic(store)
    event.listen(
        store.engine, "checkout", lambda raw, *_: raw.set_progress_handler(lambda: steps.append(1), 1)
    )

    def cost(numbers):
        traffic.record("one", [call(str(number), rollout=1) for number in numbers])
        steps.clear()
        assert traffic.fields_in(1) == ["general"]
        return len(steps)

    assert cost(range(10)) >= cost(range(10, 500))


def test_a_writer_that_froze_does_not_keep_the_others_out(postgres_url, monkeypatch):
    frozen, other = Store(postgres_url), Store(postgres_url)
    monkeypatch.setattr(database, "_SILENT_WRITER_SECONDS", 0.1)
    with ThreadPoolExecutor() as pool, pytest.raises(DBAPIError), writing(frozen.engine) as connection:
        monkeypatch.undo()
        pool.submit(other.note, "rollback", "", "operator").result(timeout=10)
        frozen.audit(connection, "promote", "", "gateway")
    assert [each.action for each in other.events()] == ["rollback"]


def test_feedback_and_verdicts_do_not_deadlock(postgres_url, monkeypatch):
    store = Store(postgres_url)
    traffic, has_copy = Traffic(store), threading.Event()
    traffic.record("one", [call("a"), call(shadow_id("a"), copy_of="a")])
    judged = [(each, Verdict(status="unknown"), None) for each in traffic.read()]
    share_truth = traffic._share_truth

    def share_then_let_verdicts_in(*arguments):
        share_truth(*arguments)
        has_copy.set()
        while not store.rows(text("SELECT 1 FROM pg_locks WHERE NOT granted")):
            time.sleep(0.01)

    monkeypatch.setattr(traffic, "_share_truth", share_then_let_verdicts_in)
    with ThreadPoolExecutor() as pool:
        told = pool.submit(traffic.add_feedback, "a", Feedback(reference="7"))
        has_copy.wait()
        traffic.set_verdicts(judged)
        assert told.result()
    assert [(each.feedback.reference, each.verdict) for each in traffic.read()] == [("7", None)] * 2
