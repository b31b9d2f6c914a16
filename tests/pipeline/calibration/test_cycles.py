"""The calibrator in whole cycles, with a tiny model: its pairs, their replay, and the gate."""

import json
import random
from pathlib import Path

import pytest

from verdigris.core.settings.loading import load_settings
from verdigris.pipeline.workspace import Workspace

pytestmark = pytest.mark.usefixtures("no_mlflow")
WRONG, RIGHT = "The answer is 3", "The answer is 7"


def pairs(cycle, source=None):
    found = map(json.loads, Path(f"work/cycles/{cycle}/pairs.jsonl").read_text().splitlines())
    return [pair for pair in found if source in (None, pair["source"])]


def store():
    return Workspace(load_settings(None)).store


def boxes(numbers):
    """Two answers to each question. Users like the right one."""
    return [
        {
            "id": f"{n}-{answer[-1]}",
            "prompt": f"What is in box {n}?",
            "response": answer,
            "rating": answer == RIGHT,
        }
        for n in numbers
        for answer in (WRONG, RIGHT)
    ]


@pytest.fixture
def tell(verdigris, write_lines):
    def tell(numbers, right):
        rows = ({"id": row["id"], "correct": row["response"] == right} for row in boxes(numbers))
        assert verdigris("label", "--import", write_lines("truth.jsonl", rows)).status == 0

    return tell


def test_ratings_make_pairs_only_as_labels_bear_them_out(configure, verdigris, write_lines, tell):
    held_out = {"prompt": "What is in box 9000?", "reference": "7"}
    suite = {"source": write_lines("held.jsonl", [held_out]), "held_out": True, "claims": False}
    configure(logs={"paths": [write_lines("log.jsonl", boxes(range(9000, 9060)))]}, suites=[suite])
    assert "Ratings make no pairs yet" in verdigris("pairs").err and pairs(1) == []
    tell(range(9040, 9060), RIGHT)
    assert verdigris("pairs").status == 0
    assert len(pairs(1, "same_prompt")) == 20
    mined = pairs(1, "calibrated")
    assert len(mined) == 39 and not any("9000" in str(pair["prompt"]) for pair in mined)
    assert all((pair["chosen"], pair["rejected"]) == (RIGHT, WRONG) for pair in mined)
    right, wrong = json.loads(verdigris("rank", mined[0]["prompt"], "--json").out)["candidates"]
    # The two chances are nearly independent, and the field's penalty is 1.5.
    assert mined[0]["weight"] == pytest.approx(1.5 * right["fitness"] * (1 - wrong["fitness"]), abs=0.03)


def test_labels_on_unrated_answers_do_not_let_ratings_train(configure, verdigris, write_lines):
    draw = random.Random(0)
    told = [{"prompt": f"Why {n}?", "response": WRONG, "correct": draw.random() < 0.5} for n in range(60)]
    logs = {"paths": [write_lines("log.jsonl", told + boxes(range(9000, 9020)))]}
    configure(logs=logs, suites=[], calibrator={"pair_margin": 0.1})
    assert verdigris("pairs").status == 0 and pairs(1) == []
    assert verdigris("pairs", "--set", "calibrator.min_labels=0").status == 0
    assert pairs(1, "calibrated")


@pytest.mark.parametrize(
    ("outcome", "cold_share", "source"),
    [("promoted", 0, "replay"), ("promoted", 1, "relearnt"), ("inconclusive", 0, "carried")],
)
def test_pairs_that_flipped_are_not_inherited(
    configure, verdigris, write_lines, tell, outcome, cold_share, source
):
    fresh = write_lines("own.jsonl", [{"prompt": "Greet me", "chosen": "Hello there", "rejected": "Go away"}])
    settings = {"files": [fresh], "cold_share": cold_share, "replay_share": 10}
    configure(logs={"paths": [write_lines("log.jsonl", boxes(range(9000, 9030)))]}, suites=[], pairs=settings)
    tell(range(9010, 9030), RIGHT)
    assert verdigris("pairs").status == 0 and len(pairs(1)) == 31
    blue = store().cycles()[0].blue
    if outcome == "promoted":
        store().promote(1, blue, blue.model_copy(update={"adapter_hash": "green"}), "")
    else:
        store().conclude(1, outcome)
    # The old log is gone. In the new one, the liked answers are wrong.
    tell([9010], WRONG)
    write_lines("log.jsonl", boxes(range(8000, 8100)))
    tell(range(8000, 8100), WRONG)
    assert json.loads(verdigris("calibrate", "--json").out)["flipped_pairs"] == 11
    assert verdigris("pairs").status == 0
    assert sorted(pair["prompt"] for pair in pairs(2, source)) == [
        f"What is in box {n}?" for n in range(9011, 9030)
    ]


@pytest.fixture
def open_suite(configure, write_lines):
    def write(log, **more):
        tasks = write_lines("open.jsonl", ({"prompt": f"What is in box {n}?"} for n in range(2500)))
        better = [
            {"prompt": f"What is in box {n}?", "chosen": RIGHT, "rejected": WRONG} for n in range(5000, 5024)
        ]
        configure(
            suites=[{"source": tasks, "claims": False, "collect": 0, "evaluation": 100}],
            pairs={"files": [write_lines("own.jsonl", better)]},
            logs={"paths": [write_lines("log.jsonl", log)]},
            rollout={"traffic": "live"},
            **more,
        )

    return write


def decision():
    return json.loads(Path("work/cycles/1/decision.json").read_text())


def test_the_gate_waits_for_labels_and_decides_again_with_no_generation(
    open_suite, verdigris, write_lines, label_by, monkeypatch
):
    monkeypatch.setattr("secrets.token_hex", lambda _: "salt")
    open_suite(boxes([9000]), schedule={"min_new_pairs": 1, "budget": {"cycles": 1}})
    first = verdigris("cycle")
    assert first.status == 4 and "`verdigris label`" in first.out
    assert "waits for labels" in verdigris("cycle").out
    monkeypatch.setattr(Workspace, "ask", lambda *_: pytest.fail("generated again"))
    write_lines("log.jsonl", boxes(range(9000, 9005)))

    rows = label_by(lambda row: row["response"] == RIGHT, "--count", 10)
    assert verdigris("cycle").status == 4
    rows += label_by(lambda row: row["response"] == RIGHT)
    assert 60 <= len(rows) < 130 and {row["response"] for row in rows[::2]} == {RIGHT, WRONG}
    assert verdigris("cycle").status == 0
    assert (decision()["decision"], decision()["attempt"]) == ("promote", 1)
    assert [cycle.outcome for cycle in store().cycles()] == ["rolling_out"]

    assert verdigris("promote", "--force", "--reason", "Now.").status == 0
    assert json.loads(verdigris("calibrate", "--json").out)["overturned"] == []
    second_opinion = ({"id": row["id"], "correct": row["response"] == WRONG} for row in rows)
    verdigris("label", "--import", write_lines("appeal.jsonl", second_opinion))
    assert "the gate now rejects it" in verdigris("calibrate").err and store().serving() is None


def test_with_no_rating_or_label_the_gate_asks_for_none(open_suite, verdigris):
    open_suite([{"prompt": "Why?", "response": WRONG, "reference": "7"}])
    ran = verdigris("gate")
    assert ran.status in (3, 4) and "label" not in ran.out + ran.err
    assert not {"calibrator.json", "predictions.json"} & {
        path.name for path in Path("work/cycles/1").iterdir()
    }
