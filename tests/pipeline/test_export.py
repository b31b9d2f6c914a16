import csv
from pathlib import Path

import pytest

from verdigris.core.records import ItemResult, ModelVersion
from verdigris.core.settings.models import TrainSettings
from verdigris.core.settings.promotion import GateSettings
from verdigris.inference.adapter_files import Lineage
from verdigris.pipeline import export_gate
from verdigris.pipeline.model_card import model_card
from verdigris.promotion.gate import decide


def against_blue(right):
    blue, green = (
        [
            ItemResult(id=str(n), correct=n in side, confidence=0.5, contradiction=False, adversarial=False)
            for n in range(400)
        ]
        for side in (range(100), right)
    )
    return decide(blue, green, GateSettings())


@pytest.mark.parametrize(
    ("right", "expected"),
    [(range(165), "reject"), ([*range(100), *range(300, 365)], "reject"), (range(198), "promote")],
    ids=["clear loss", "loss within the noise", "hardly any"],
)
def test_an_export_that_beats_blue_must_also_keep_the_adapters_gain(right, expected):
    adapter, export = against_blue(range(200)), against_blue(right)
    assert export.decision == "promote"
    assert export_gate.with_gain_kept(export, adapter).decision == expected


def test_a_card_gives_the_adapters_own_shape_and_a_command_that_vllm_takes():
    details = {"base_hash": "b", "reference_adapter_hash": None, "pairs_digest": "p", "pairs": 1, "seed": 0}
    lineage = Lineage(base="/model", settings=TrainSettings(), **details)

    def card(**config):
        return model_card("adapter", ModelVersion(base_hash="b"), {"lora_alpha": 5} | config, lineage, None)

    assert "--max-lora-rank 32 " in card(r=20) and "| alpha | `5` |" in card(r=20)
    assert "base_model" not in card(r=20)
    assert "vllm serve" not in card(r=600) + card(r=8, alpha_pattern={"q_proj": 1})


def test_an_export_has_the_labels_of_the_adapters_answers_where_it_repeats_them(
    verdigris, configure, write_lines, monkeypatch
):
    monkeypatch.setattr("verdigris.pipeline.tracking.tracker.Tracker.sync", lambda *_, **__: True)

    def told(numbers):
        return [
            {"prompt": f"What is in box {n}?", "response": f"The answer is {said}", "correct": said == 7}
            for n in numbers
            for said in (3, 7)
        ]

    # No item has a reference, so only labels can show a gain.
    open_questions = write_lines("open.jsonl", ({"prompt": f"What is in box {n}?"} for n in range(100, 200)))
    configure(
        logs={"paths": [write_lines("log.jsonl", told(range(30)))]},
        suites=[{"source": open_questions, "held_out": True, "claims": False, "evaluation": 60}],
        calibrator={"columns": {"correct": "correct"}, "label_share": 1},
    )
    assert verdigris("gate").status == 4
    assert verdigris("label", "--out", "asked.csv").status == 0
    with Path("asked.csv").open(encoding="utf-8-sig") as file:
        labels = [{"id": row["id"], "correct": "7" in row["response"]} for row in csv.DictReader(file)]
    assert verdigris("label", "--import", write_lines("labels.jsonl", labels)).status == 0
    assert verdigris("gate").status == 0

    (adapter,) = Path("work/adapters").iterdir()
    asked, ask, ending = [], export_gate.ask_local, ""

    def answer(*given):
        asked.append(given[-1])
        return [reply.model_copy(update={"text": reply.text + ending}) for reply in ask(*given)]

    monkeypatch.setattr(export_gate, "ask_local", answer)
    assert verdigris("export", "--format", "merged", "--adapter", adapter, "--out", "same").status == 0
    assert asked == ["Evaluating the export"]
    ending = " or so"
    assert verdigris("export", "--format", "merged", "--adapter", adapter, "--out", "other").status in (3, 4)
