"""Routing and arbitration, as a client and the store see them."""

from random import Random

import pytest

from verdigris.core.files import read_records
from verdigris.core.records import Interaction, Pair
from verdigris.core.tables import metadata
from verdigris.core.tables.cycles import assertions
from verdigris.core.tables.routing import contestants
from verdigris.core.traffic import calls_of
from verdigris.data.checks.checker import Checker
from verdigris.data.pairs.build import build_pairs
from verdigris.pipeline.forgetting import forget
from verdigris.pipeline.routing.examples import examples_of
from verdigris.pipeline.routing.status import routing_lines, routing_status
from verdigris.pipeline.workspace import Workspace
from verdigris.promotion.evaluation import ConfidenceMap
from verdigris.serving.calibration.label_queue import LabelQueue
from verdigris.serving.monitor import Monitor
from verdigris.serving.routing import mismatch
from verdigris.serving.routing.evidence import Evidence
from verdigris.serving.routing.learnt import save_confidence
from verdigris.serving.routing.ledger import Ledger

MATHS, CODE = "mathematics", "software_engineering"
SUM, OPEN = "What is 31 + 9?", "What is 31 + x?"
BY_SURPRISE = ConfidenceMap(intercept=0, slopes=(-2, 0, 0), centres=(0, 0, 0), scales=(1, 1, 1))
both_ways = pytest.mark.parametrize("stream", [False, True])


def check_traffic(site, **rollout):
    settings = site.settings(sections={"rollout": {"feedback_seconds": 0} | rollout})
    with Checker(settings.checks) as checker:
        monitor = Monitor(site.store, settings, checker, site.traffic.gateways()[0].id)
        while monitor.tick():
            pass


@both_ways
def test_a_question_reaches_its_specialist_whatever_the_system_prompt(panel, stream):
    maths, code = panel.promote()
    save_confidence(panel.site.store, MATHS, maths, BY_SURPRISE)
    caller = panel.serve()
    reply = panel.ask(SUM, stream=stream)
    assert (reply["text"], reply["path"]) == (f"I am {maths}", "clear")
    assert reply["confidence"] == pytest.approx(1 / (1 + 4.5**2))  # Three tokens at -1.5.
    assert reply["choices"][0]["logprobs"] is None
    assert panel.ask("Run python max(44, 2)", stream=stream)["model"] == code
    assert panel.ask("Zebras graze by lakes", stream=stream)["path"] == "fits_none"
    assert panel.ask(SUM, stream=stream, metadata={"field": CODE})["model"] == code
    system = {"role": "system", "content": "Run python max(1, 2). " * 9}
    assert caller.ask(stream, messages=[system, {"role": "user", "content": SUM}]).model == maths
    assert [call.interaction.field for call in panel.site.stored()] == [MATHS, CODE, "general", CODE, MATHS]


@both_ways
def test_the_loser_gets_a_pair_and_the_claim_is_kept_until_it_is_forgotten(panel, stream, until, tmp_path):
    site, (maths, code) = panel.site, panel.promote()
    panel.says |= {maths: "It is 41.", code: "It is 40."}
    panel.serve(fan_out="always")
    reply = panel.ask(SUM, stream=stream, stream_options={"include_usage": True})
    assert (reply["text"], reply["model"], reply["verdict"]) == ("It is 40.", code, "one_right")
    assert reply["usage"]["total_tokens"] == 6
    assert sorted(call.copy_of == reply["id"] for call in site.stored()) == [False, True, True]
    assert {(row["field"], row["claim"]) for row in until(lambda: panel.rows(assertions))} == {
        (MATHS, "40"),
        (CODE, "40"),
    }
    settings, own = (
        site.settings(),
        [c.interaction for c in site.traffic.read() if c.interaction.field == MATHS],
    )
    with Checker(settings.checks) as checker:
        out = tmp_path / "pairs.jsonl"
        build_pairs(
            list(checker.check_all(own)), out, checker=checker, settings=settings.pairs, rng=Random(0)
        )
    (pair,) = read_records(out, Pair)
    assert (pair.chosen[0]["content"], pair.rejected[0]["content"]) == ("It is 40.", "It is 41.")

    forget(site.workspace, calls_of(id=reply["id"])[0], "were asked for", "tester")
    derived = [table for table in metadata.sorted_tables if "interaction" in table.c]
    assert not site.stored() and not any(map(panel.rows, [assertions, *derived]))


def test_arbitration_and_status_work_on_postgresql(make_site, make_panel, postgres_url, until):
    panel = make_panel(make_site(postgres_url))
    panel.says |= dict(zip(panel.promote(), ("It is 41.", "It is 40."), strict=True))
    caller = panel.serve(fan_out="always")
    caller.feedback(panel.ask(SUM)["id"], correct=True)
    panel.ask(f"{OPEN}\0")
    until(lambda: len(panel.rows(contestants)) == 4 and panel.rows(assertions))
    workspace = Workspace(panel.site.settings(sections=panel.sections()))
    panel.site.stack.callback(workspace.store.engine.dispose)
    assert routing_status(workspace)[2]["signature"]["accuracy"] == 1
    assert LabelQueue(workspace.store).counts() == {"arbiter": 2} and examples_of(workspace) == []


def test_an_earlier_verified_claim_settles_a_later_case(panel):
    maths, code = panel.promote()
    panel.says |= {maths: "It is 41.", code: "It is 40."}
    settings, told = panel.site.settings(), {"id": "old", "prompt": OPEN, "response": "40", "reference": "40"}
    with Checker(settings.checks, database=panel.site.store.engine) as checker:
        for field in (MATHS, CODE):
            checker.check(Interaction(**told, field=field))
    panel.serve(fan_out="always")
    reply = panel.ask(OPEN)
    assert (reply["text"], reply["verdict"]) == ("It is 40.", "one_right")


def test_the_auction_reads_the_answers_and_never_the_answer_key(panel, until):
    maths, code = panel.promote()

    def saying(own, approved):
        return lambda asked: own if "Someone" not in asked else "Yes" if approved in asked else "No"

    panel.says |= {maths: saying("It is 5.", "It is 6."), code: saying("It is 6.", "It is 5.")}
    panel.serve(fan_out="always")
    reply = panel.ask(OPEN, metadata={"reference": "5"})
    # The likelier field's specialist prefers its rival's answer, and pays for overruling it.
    assert (reply["text"], reply["verdict"]) == ("It is 6.", "inconclusive")
    paid = {row["field"]: row["transfer"] for row in until(lambda: panel.rows(contestants))}
    assert paid[CODE] == 0 < paid[MATHS]
    waiting = LabelQueue(panel.site.store).waiting()
    assert [(each.interaction.response, each.call) for each in waiting] == [
        (text, reply["id"]) for text in ("It is 5.", "It is 6.")
    ]


def test_a_reader_that_approves_of_everything_does_not_overrule_the_likelier_field(panel):
    maths, code = panel.promote()

    def saying(name, own):
        def say(asked):
            panel.logprob[name] = -0.6 if "It is 6." in asked else -0.7
            return "Yes" if "Someone" in asked else own

        return say

    panel.says |= {maths: saying(maths, "It is 5."), code: saying(code, "It is 6.")}
    panel.serve(fan_out="always")
    assert panel.ask(OPEN)["text"] == "It is 5."


def test_a_field_that_is_asked_only_under_always_makes_no_other_abstain(panel):
    panel.says |= dict.fromkeys(panel.promote(), "It is 6.")
    panel.serve(fan_out="always", unsure={CODE: "abstain"})
    assert panel.ask(OPEN)["text"] == "It is 6."
    assert panel.ask("Run python max(44, 2)")["action"] == "abstained"


def test_an_empty_or_refuted_answer_never_wins(panel):
    maths, code = panel.promote()
    panel.serve(fan_out="always")
    for first, second, shown, verdict in [
        ("", "It is 6.", "It is 6.", "inconclusive"),
        ("2 + 2 = 5", "max(2, 3) == 3", "max(2, 3) == 3", "inconclusive"),
        ("It is 6.", "2 + 4 = 6", "It is 6.", "agree"),
    ]:
        panel.says |= {maths: first, code: second}
        reply = panel.ask(OPEN)
        assert (reply["text"], reply["verdict"]) == (shown, verdict)


@pytest.mark.parametrize(
    ("unsure", "first", "shown", "confidence"),
    [
        ({}, "2 + 2 = 5", "2 + 2 = 5", 0),
        ({}, "", "max(2, 3) == 2", 0),
        ({MATHS: "abstain"}, "2 + 2 = 5", "I cannot answer this reliably.", None),
    ],
)
def test_when_all_are_wrong_only_a_field_that_opted_in_abstains(panel, unsure, first, shown, confidence):
    panel.says |= dict(zip(panel.promote(), (first, "max(2, 3) == 2"), strict=True))
    sections = panel.sections(fan_out="always", unsure=unsure) | {
        "fields": {MATHS: {"c_min": 0}, CODE: {"c_min": 0}}
    }
    panel.caller = panel.site.serve(sections=sections)
    reply = panel.ask(OPEN)
    assert (reply["text"], reply["verdict"], reply["confidence"]) == (shown, "all_wrong", confidence)


@pytest.mark.parametrize(
    ("question", "delayed"), [(OPEN, (Ledger, "_write")), (SUM, (Evidence, "_remember"))]
)
def test_nothing_is_written_of_a_call_that_was_forgotten_just_before(
    panel, until, monkeypatch, question, delayed
):
    site, write, written = panel.site, getattr(*delayed), []

    def after_forgetting(*arguments):
        assert forget(site.workspace, *calls_of(user="ann"), "were asked for", "tester").calls == 3
        written.append(result := write(*arguments))
        return result

    monkeypatch.setattr(*delayed, after_forgetting)
    panel.says |= dict(zip(panel.promote(), ("It is 41.", "It is 40."), strict=True))
    panel.serve(fan_out="always")
    panel.ask(question, user="ann")
    until(lambda: written)
    derived = [table for table in metadata.sorted_tables if "interaction" in table.c]
    assert not any(map(panel.rows, [assertions, *derived]))


@both_ways
def test_store_false_is_routed_and_arbitrated_and_leaves_nothing(panel, make_stand_in, until, stream):
    site, (maths, code), stronger = panel.site, panel.promote(), make_stand_in()
    panel.says |= {maths: "It is 41.", code: "It is 40."}
    caller = panel.serve(fan_out="always", unsure={CODE: "escalate"}, stronger={"url": stronger.url})

    def ask(question, **more):
        return panel.ask(question, stream=stream, store=False, **more)

    assert (ask(SUM)["text"], ask(OPEN)["verdict"]) == ("It is 40.", "inconclusive")
    assert ask(OPEN, metadata={"field": MATHS})["model"] == maths
    assert ask(OPEN, metadata={"field": CODE})["action"] == "escalated"
    asked = site.store.clock()
    until(lambda: site.traffic.stored_until() > asked)  # No rollout waits for them.
    caller.stop()
    derived = [table for table in metadata.sorted_tables if "interaction" in table.c]
    assert not site.stored() and not any(map(panel.rows, [assertions, *derived]))


def test_an_answer_about_a_picture_waits_for_no_label(panel, until):
    panel.says |= dict(zip(panel.promote(), ("It is 5.", "It is 6."), strict=True))
    panel.serve(fan_out="always")
    parts = [{"type": "text", "text": OPEN}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    assert panel.ask(parts)["verdict"] == "inconclusive"
    until(panel.rows)
    assert not LabelQueue(panel.site.store).waiting()


def test_an_endpoint_and_the_stronger_model_get_the_core(panel, make_stand_in):
    own, stronger = make_stand_in(), make_stand_in()
    routing = {"unsure": {MATHS: "escalate"}, "stronger": {"url": stronger.url}}
    sections = panel.sections(specialists=[{"field": MATHS, "url": own.url}, CODE], **routing)
    panel.caller = panel.site.serve(sections=sections | {"agent": {"prompt": {"core": "Be kind."}}})
    assert panel.ask(OPEN)["action"] == "escalated"
    assert [each.requests[-1]["messages"][0]["content"] for each in (own, stronger)] == ["Be kind."] * 2


def test_one_specialist_may_fail_or_hang_and_a_late_answer_is_still_stored(panel, until):
    maths, code = panel.promote()
    panel.says[code] = "It is 6."
    caller = panel.serve(fan_out="always", wait_seconds=0.05)
    for fault in (500, "hang"):
        panel.server.faults[maths] = fault
        assert (reply := panel.ask(OPEN))["text"] == "It is 6."
    panel.server.release.set()
    late = until(lambda: [c for c in panel.site.stored() if c.interaction.response == f"I am {maths}"])
    assert (late[0].copy_of, late[0].failed) == (reply["id"], False)
    panel.server.faults |= {maths: 500, code: 500}
    assert caller.post(messages=[{"role": "user", "content": OPEN}]).status_code == 502


def test_a_client_that_leaves_stops_every_specialist_and_holds_up_no_rollout(panel, until):
    names = panel.promote()
    caller = panel.serve(fan_out="always")
    panel.server.faults |= dict.fromkeys(names, "hang")
    asked = len(panel.server.requests)
    connection = caller.begin(messages=[{"role": "user", "content": OPEN}])
    until(lambda: len(panel.server.requests) == asked + 2)
    connection.close()
    until(lambda: [call.failed for call in panel.site.stored()] == [True, True])
    until(lambda: sorted(panel.server.abandoned) == sorted(names))


def test_a_specialist_may_be_an_endpoint(panel, make_stand_in):
    own = make_stand_in()
    panel.serve(specialists=[{"field": MATHS, "url": own.url}, CODE])
    assert panel.ask(SUM)["model"].startswith("endpoint-") and len(own.requests) == 1
    assert panel.ask("Run python max(44, 2)")["model"].startswith("base") and len(own.requests) == 1


@both_ways
@pytest.mark.parametrize("action", ["abstain", "escalate"])
def test_only_a_field_that_opted_in_acts_on_calibrated_confidence(panel, make_stand_in, action, stream):
    stronger, names = make_stand_in(), panel.promote()
    panel.says |= dict.fromkeys(names, "It is 6.")
    for field, name in zip((MATHS, CODE), names, strict=True):
        save_confidence(panel.site.store, field, name, BY_SURPRISE)
    panel.serve(unsure={MATHS: action}, stronger={"url": stronger.url})
    panel.logprob |= dict.fromkeys(names, -0.5)  # A raw probability of 0.61, which is 0.8 when calibrated.
    sure = panel.ask(OPEN, stream=stream)
    assert (sure["text"], sure["confidence"]) == ("It is 6.", pytest.approx(0.8))
    assert [call.interaction.id for call in panel.site.stored()] == [sure["id"]]
    panel.logprob |= dict.fromkeys(names, -1)
    instead = "I am base" if action == "escalate" else "I cannot answer this reliably."
    assert panel.ask(OPEN, stream=stream)["text"] == instead
    assert panel.ask("Run python max(44, 2)")["text"] == "It is 6."
    stronger.faults["base"] = 500
    assert panel.ask(OPEN, stream=stream)["action"] == "abstained"


def test_a_version_with_no_calibration_is_unsure_and_health_says_why(panel, until):
    maths, _ = panel.promote()
    caller = panel.serve(unsure={MATHS: "abstain"})
    assert panel.ask(OPEN)["action"] == "abstained" and "routing fit" in caller.health()["problems"][0]
    save_confidence(panel.site.store, MATHS, maths, ConfidenceMap(base_rate=0.9))
    until(lambda: caller.health()["status"] == "ok")
    assert panel.ask(OPEN)["model"] == maths


def test_two_fields_roll_out_at_once_and_neither_touches_the_other(panel, until):
    site = panel.site
    good, bad = (site.roll_out(site.adapter(field), field=field) for field in (MATHS, CODE))
    turns = Random(0)
    panel.says |= {good.name: "It is 7.", bad.name: "It is 1."}
    panel.says["base"] = lambda _: f"It is {turns.choice('77771')}."
    caller = panel.serve(fan_out="always")
    for _ in range(40):
        reply = panel.ask(OPEN)
        assert caller.feedback(reply["id"], reference=7, correct=False, rating="down").status_code == 200
    calls, live = list(site.traffic.read()), site.rollouts.active()
    drawn = [call for call in calls if call.served.draw]
    assert len(drawn) == 80 and all(call.served.copy_of for call in drawn)
    assert all(call.served.draw.rollout == live[call.interaction.field].number for call in drawn)
    # Every side gets the reference. What was said of the shown answer reaches none.
    assert {tuple(call.feedback.model_dump(exclude_none=True).items()) for call in drawn} == {
        (("reference", "7"),)
    }

    def code_is_rolled_back():
        caller.feedback(panel.ask(OPEN)["id"], reference=7)
        check_traffic(site)
        return CODE not in site.rollouts.active()

    until(code_is_rolled_back)
    state = site.rollouts.active()[MATHS].state
    assert site.rollouts.rolled_back() == [bad] and (state.phase, state.share) == ("canary", 0.5)
    assert state.requests > 20


def test_status_shows_the_mismatch_signature(panel, until, monkeypatch):
    monkeypatch.setattr(mismatch, "_WINDOW", 40)  # Ratings must take none of its places.
    maths, _ = panel.promote()
    panel.says[maths] = "It is 6."
    save_confidence(panel.site.store, MATHS, maths, ConfidenceMap(base_rate=0.9))
    caller = panel.serve()
    for number in range(20):
        panel.ask(OPEN, metadata={"reference": str(6 + number % 2)})
        caller.feedback(panel.ask(OPEN)["id"], correct=number % 2 == 0)
        caller.feedback(panel.ask(OPEN)["id"], rating="up")
    until(lambda: len(panel.rows()) == 60)
    check_traffic(panel.site)
    _, found, other = routing_status(Workspace(panel.site.settings(sections=panel.sections())))
    assert found["signature"] == pytest.approx(
        {"answers": 40, "confidence": 0.9, "accuracy": 0.5, "mismatch": True}
    )
    assert "Mismatch" in routing_lines(found)[-1] and other["signature"] is None
