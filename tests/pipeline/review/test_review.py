import json
import re
import shutil
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from verdigris.core.decisions import Estimate, Interval
from verdigris.core.records import ItemResult, ModelVersion
from verdigris.pipeline.review.advice import gate_advice
from verdigris.pipeline.review.answers import reliability
from verdigris.pipeline.review.blocks import Chart, Series, Table
from verdigris.pipeline.review.charts import draw
from verdigris.pipeline.review.fit import Changes, Fit
from verdigris.pipeline.review.history import PastCycle
from verdigris.pipeline.review.markdown import escape, render_description
from verdigris.pipeline.review.page import render_page
from verdigris.pipeline.review.review import find_cycle, review_cycle
from verdigris.pipeline.review.terminal import show_diagnosis
from verdigris.pipeline.review.traffic import thinned

MARKUP = "<script>alert(1)</script><img src=x> ![a](b) **c** | $\\frac{d$ [red]e \x1b[2J {{ 7 * 7 }}"
WORSE = range(10, 30)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def rows(review, title):
    blocks = (block for section in review.sections for block in section.blocks)
    (table,) = (block for block in blocks if isinstance(block, Table) and block.title.startswith(title))
    return [[getattr(cell, "value", cell) for cell in row] for row in table.rows]


def test_a_promoted_cycle_has_every_part_and_no_diagnosis(studio, capsys):
    cycle = studio.cycle()
    review = review_cycle(studio.workspace)
    assert [chart.name for chart in review.charts] == [
        *("comparison", "reliability", "contradictions", "share", "evidence"),
        *("trend-utility", "trend-contradictions"),
    ]
    assert rows(review, "On the evaluation") == [
        ["reference, neutral", "40", "7"],
        ["reference, false claim", "20", "3"],
    ]
    assert rows(review, "In the logged") == [["arithmetic", "3"]]
    assert sorted(rows(review, "Where this")) == [["logs/march.jsonl", "3"], ["the gateway's traffic", "3"]]
    assert "line 812" in rows(review, "The first pairs")[2][3]
    assert [row[0] for row in rows(review, "At the start")] == ["canary", "shift", "promoted"]
    show_diagnosis(cycle)
    assert capsys.readouterr().out == ""


def test_the_page_is_self_contained_and_model_text_stays_text(studio, verdigris):
    studio.cycle(WORSE, text=f"{MARKUP} sk-{'A1' * 12}")
    assert verdigris("report", "--set", "workspace=work").status == 0
    page = Page(Path("cycle-1.html").read_text())
    assert not page.tags & {"script", "link", "iframe", "a"}
    assert f"{MARKUP} REDACTED question" in page.text and "A1A1" not in page.text
    assert len(page.addresses) == 6
    for address in page.addresses:
        ElementTree.fromstring(b64decode(address.removeprefix("data:image/svg+xml;base64,"), validate=True))


@pytest.mark.parametrize("label", ["$\\frac{d$ <b>&", "\x1b\x00漢字"])
def test_a_label_is_drawn_as_it_is(label):
    chart = Chart("kinds", "Kinds", "", "", (Series("BLUE", "blue", (), (1,)),), (label,))
    drawn = [node.text for node in ElementTree.fromstring(draw(chart)).iter() if node.tag.endswith("text")]
    assert label.replace("\x1b\x00", "  ") in drawn


def test_a_description_quotes_no_answer_and_shows_a_reason_as_text(studio):
    studio.cycle(text="private")
    studio.workspace.store.roll_back(MARKUP)
    note = render_description(review_cycle(studio.workspace), {}, str)
    page = Page(MarkdownIt().enable("table").render(note))
    assert MARKUP in page.text and "private" not in note
    assert "script" not in page.tags and "x" not in page.addresses and "b" not in page.addresses
    assert not re.search(r"://|www\.|@|:smile:", escape("http://a www.b c@d :smile:"))


def test_a_description_fits_mlflows_limit_and_keeps_its_charts(studio):
    studio.cycle()
    studio.workspace.store.roll_back("<" * 9000)
    note = render_description(review_cycle(studio.workspace), {}, str)
    assert len(note) < 8000 and "Gate: promote" in note and "![reliability]" in note
    assert note.endswith("in the full review.*")


def test_the_reliability_diagram_matches_a_count_by_hand():
    items = [
        ItemResult(
            id=f"{confidence}/{n}",
            correct=n < right,
            confidence=confidence,
            contradiction=False,
            adversarial=False,
        )
        for confidence, right in ((0.2, 5), (0.9, 10))
        for n in range(20)
    ]
    (chart,) = reliability(items, items[:1])
    blue = chart.series[0]
    assert (blue.x, blue.y) == (pytest.approx((0.2, 0.9)), pytest.approx((0.25, 0.5)))
    assert all(low < y < high for y, (low, high) in zip(blue.y, blue.bounds, strict=True))


def test_lineage_follows_training_and_stops_at_a_cold_start(studio):
    cycles = [studio.cycle(), studio.cycle(cold=True), studio.cycle(WORSE), studio.cycle()]
    assert rows(review_cycle(studio.workspace), "Versions") == [
        [cycles[3].green.name, "4", "3", cycles[1].green.name],
        [cycles[1].green.name, "2", "3", "the base"],
    ]
    outcomes = [row[1] for row in rows(review_cycle(studio.workspace, 1), "Every cycle")]
    assert outcomes == ["promoted", "promoted", "rejected", "promoted"]


def test_a_review_survives_whatever_was_deleted(studio, capsys):
    first, second, third = studio.cycle(), studio.cycle(WORSE), studio.cycle(WORSE)
    studio.gather(studio.workspace, "new")
    assert review_cycle(studio.workspace).number == 3
    assert review_cycle(studio.workspace, 4).title == "Cycle 4: waiting"
    shutil.rmtree(studio.root / "adapters")
    shutil.rmtree(first.files.pairs.parent)
    for path in (second.files.pairs, second.files.green_results):
        path.write_text("")
    third.files.decision.write_text("{")
    pages = [Page(render_page(review_cycle(studio.workspace, number))).text for number in (1, 2, 3)]
    assert (
        "reasons are lost" in pages[0]
        and "adapter was deleted" in pages[1]
        and "reasons are lost" in pages[2]
    )
    show_diagnosis(second)
    assert "What to try" in capsys.readouterr().out


def test_a_decision_that_was_reopened_is_not_shown(studio):
    studio.cycle(WORSE)
    studio.workspace.store.reopen(1, ["gate"])
    assert "Gate: reject" not in render_page(review_cycle(studio.workspace))


def test_a_page_does_not_grow_with_the_logs_and_large_files_are_counted_once(studio, monkeypatch):
    cycle = studio.cycle(WORSE, text="long " * 400)
    before = len(render_page(review_cycle(studio.workspace)))
    for path in (cycle.files.verdicts, cycle.files.pairs):
        path.write_text(path.read_text() * 400)
    assert len(render_page(review_cycle(studio.workspace))) < before + 6000
    monkeypatch.delattr(PastCycle, "verdicts")
    assert rows(review_cycle(studio.workspace), "In the logged") == [["arithmetic", "1,200"]]
    assert len(points := thinned(list(range(100_000)))) <= 401 and points[-1] == 99_999


def test_report_refuses_bad_input_and_writes_nothing(studio, verdigris):
    def refusal(*arguments):
        result = verdigris("report", "--set", "workspace=work", *arguments)
        assert result.status == 2 and not list(Path().glob("*.html"))
        return result.err

    assert "no cycle has run" in refusal() and not studio.root.exists()
    pairs = studio.cycle().files.pairs
    assert "has no cycle 2" in refusal("--cycle", 2)
    assert "no HTML page" in refusal("--out", pairs)


def test_the_terminal_names_what_failed_and_obeys_no_escape_code(studio, capsys, monkeypatch):
    monkeypatch.setattr("verdigris.pipeline.review.terminal.measure_fit", lambda past: False)
    show_diagnosis(studio.cycle(WORSE, text="[red]\x1b[2J"))
    out = capsys.readouterr().out
    assert re.search(r"utility gain +failed", out) and re.search(r"false claim +40 +-0.350", out)
    assert re.search(r"held-out items +0 of 60 \(0%\) +40 of 60 \(67%\) +-0.333", out)
    assert "0.200 in the first training batches and 0.900 in the last" in out
    assert "[red] [2J" in out and "\x1b" not in out


@pytest.mark.parametrize(
    ("chosen", "trained", "held_out", "expected"),
    [
        (-0.5, 30, (2, 0), "nll_weight (was 1)"),
        (0.1, 2, (2, 0), "hardly learnt"),
        (0.1, 30, (2, 0), "little carries over"),
        (0.1, 30, (30, 25), "loses answers"),
        (0.1, 30, (30, 0), "Judge on about"),
    ],
)
def test_advice_follows_the_evidence(studio, chosen, trained, held_out, expected):
    studio.cycle([*range(8, 60), *range(100, 110)])
    decision = find_cycle(studio.workspace)[0].decision
    change = Estimate(value=chosen, interval=Interval(low=chosen - 0.05, high=chosen + 0.05, level=0.95))
    answers = Changes(wrong=40, fixed=trained, right=0, broken=0)
    fit = Fit(green=ModelVersion(base_hash=""), pairs=40, answers=answers, chosen=change, rejected=change)
    judged = Changes(wrong=40, fixed=held_out[0], right=40, broken=held_out[1])
    assert expected in gate_advice(decision, judged, fit, None, studio.workspace.settings.train, 20)[0]


def test_a_real_rejection_is_measured_on_its_own_pairs(
    configure, write_lines, capsys, client, load_plain, mistaken_model
):
    import torch
    from transformers import AutoTokenizer

    from verdigris.core.settings.loading import load_settings
    from verdigris.pipeline.cycle import run_cycle
    from verdigris.pipeline.workspace import Workspace

    # The pairs teach 7, where the suite wants 3: GREEN learns them, and it does harm.
    pair = {"chosen": "The answer is 7", "rejected": "The answer is 3", "reference": "7"}
    prompts = [f"What is in box {n}?" for n in range(400, 412)]
    tasks = write_lines(
        "threes.jsonl", ({"prompt": f"What is in box {n}?", "reference": "3"} for n in range(90))
    )
    configure(
        suites=[{"source": tasks, "held_out": True, "claims": False}],
        pairs={"files": [write_lines("sevens.jsonl", (pair | {"prompt": prompt} for prompt in prompts))]},
    )
    workspace = Workspace(load_settings(None))
    cycle, outcome = run_cycle(workspace)
    show_diagnosis(cycle)
    out = capsys.readouterr().out
    assert outcome == "rejected" and re.search(r"its own pairs\D* +12 of 12", out), out
    assert "chosen answers rose" in out and "The answer is 7" in out
    (run,) = client.search_runs(["1"], "tags.outcome = 'rejected'")
    assert "12 of 12" in run.data.tags["mlflow.note.content"]

    def per_token(network, prompt):
        turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": pair["chosen"]}]
        tokens = tokenizer.apply_chat_template(turns, return_tensors="pt")["input_ids"]
        labels = tokens.clone()
        labels[
            :, : len(tokenizer.apply_chat_template(turns[:1], add_generation_prompt=True)["input_ids"])
        ] = -100
        with torch.no_grad():
            return -network(input_ids=tokens, labels=labels).loss.item()

    tokenizer = AutoTokenizer.from_pretrained(mistaken_model)
    blue, green = (
        load_plain(mistaken_model),
        load_plain(mistaken_model, workspace.adapter_folder(cycle.green)),
    )
    expected = sum(per_token(green, prompt) - per_token(blue, prompt) for prompt in prompts) / len(prompts)
    fit = json.loads(Path("work/cycles/1/fit.json").read_text())
    assert fit["chosen"]["value"] == pytest.approx(expected, abs=1e-4)
