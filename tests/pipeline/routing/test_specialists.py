"""A specialist's own cycle, the router's command, and what cycles learn from arbitration."""

import json
import math
import string
import sys
from random import Random

import numpy as np
import pytest
from sqlalchemy import insert

from verdigris.core.fields import DEFAULT_FIELDS
from verdigris.core.files import read_records
from verdigris.core.live import Feedback, Served
from verdigris.core.records import CheckedInteraction, Interaction, ModelVersion, Pair, Reply, Verdict
from verdigris.core.settings.loading import load_settings
from verdigris.core.settings.root import Settings
from verdigris.core.tables.routing import contestants, routed_calls
from verdigris.core.traffic import Traffic, calls_of
from verdigris.inference.adapter_files import read_lineage
from verdigris.inference.embedding import load_embedder
from verdigris.pipeline import api
from verdigris.pipeline.curiosity import Steering, Subjects
from verdigris.pipeline.forgetting import forget
from verdigris.pipeline.phases.phase import Cycle
from verdigris.pipeline.routing.examples import examples_of
from verdigris.pipeline.routing.fitting import fit_and_save, refit_without_deleted
from verdigris.pipeline.routing.gaps import near_gaps
from verdigris.pipeline.routing.transfers import weighted_settings
from verdigris.pipeline.unattended.scheduler import Scheduler
from verdigris.pipeline.workspace import Workspace
from verdigris.serving.routing.learnt import Learnt, stored_router

BASE = ModelVersion(base_hash="base")


def call(store, id, prompt, field, path=None, **row):
    served = Served(
        interaction=Interaction(id=id, prompt=prompt, response="7", field=field), time=store.clock()
    )
    Traffic(store).record("gateway", [served])
    if path:
        add(store, routed_calls, interaction=id, field=field, path=path, checkable=False, **row)


def add(store, table, **row):
    with store.engine.begin() as connection:
        connection.execute(insert(table).values(row))


def contest(store, field, id="call", verdict="inconclusive", transfer=None):
    add(
        store,
        contestants,
        interaction=id,
        time=store.clock(),
        field=field,
        verdict=verdict,
        transfer=transfer,
    )


def begin(workspace):
    return Cycle(workspace, workspace.store.begin_cycle("base", BASE).number, BASE)


def test_a_specialists_cycle_keeps_to_its_field(verdigris, configure, write_lines):
    from mlflow import MlflowClient

    law = {"source": "boxes.jsonl", "field": "law", "claims": False, "collect": 24, "evaluation": 60}
    logs = [
        {"prompt": f"Of {field}?", "response": "3", "reference": "7", "field": field}
        for field in ("law", "art")
    ]
    pairs = [{"prompt": "Which colour?", "chosen": "Teal.", "rejected": "Beige.", "field": "art"}]
    configure(
        suites=[law, {"source": "arithmetic"}],
        logs={"paths": [write_lines("log.jsonl", logs)]},
        pairs={"files": [write_lines("pairs.jsonl", pairs)]},
        routing={"specialists": ["law", "mathematics"]},
    )
    workspace = Workspace(load_settings(None), "law")
    store = workspace.store
    contest(store, "law", transfer=0.05)
    call(store, "asked", "Which?", "law", "clear", confidence=0.9)
    Traffic(store).add_feedback("asked", Feedback(correct=True))

    result = verdigris("cycle", "--force", "--field", "Law")
    assert result.status == 0, result.err
    files, green = Cycle(workspace, 1, BASE).files, store.serving().version
    checked = [each.interaction for each in read_records(files.verdicts, CheckedInteraction)]
    assert {each.field for each in (*checked, *read_records(files.pairs, Pair))} == {"law"}
    assert "Of law?" in [each.prompt for each in checked]
    assert store.specialists() == ["law"] and not store.of_field("general").cycles()
    rate = read_lineage(workspace.adapter_folder(green)).settings.learning_rate
    assert rate == pytest.approx(0.003 * math.exp(-0.05))
    assert list(Learnt().refreshed(store).maps["law"]) == [green.name]

    assert api.read_cycle(workspace).green == green
    with pytest.raises(api.InputError, match="no cycle has run for mathematics"):
        api.read_cycle(api.open_workspace(field="mathematics"))

    listed = json.loads(verdigris("status", "--json").out)["routing"]
    assert {each["field"]: each["version"] for each in listed} == {
        "general": None,
        "law": green.name,
        "mathematics": None,
    }
    assert f"law is answered by {green.name} (cycle 1: promoted)" in verdigris("status").out
    client = MlflowClient(uri := f"sqlite:///{workspace.root.resolve() / 'mlflow.db'}", uri)
    assert set(client.get_registered_model("verdigris").aliases) == {"blue-law", "green-law"}
    experiment = client.get_experiment_by_name("verdigris").experiment_id
    (run,) = client.search_runs([experiment], "tags.`verdigris.routing` = 'law'")
    assert run.data.metrics == {"answers": 1, "confidence": 0.9, "accuracy": 1, "mismatch": 0}


@pytest.mark.parametrize(
    ("field", "fault"), [("art", "routing.specialists"), ("law", "an endpoint"), ("lwa", "unknown field")]
)
def test_only_a_listed_adapter_has_a_cycle(verdigris, field, fault):
    listed = "routing.specialists=[{field: law, url: 'http://127.0.0.1:9/v1'}]"
    result = verdigris("collect", "--field", field, "--set", listed)
    assert result.status == 2 and fault in result.err


def test_the_schedule_runs_every_field_and_first_the_one_that_waited_longest(tmp_path):
    workspace = Workspace(Settings(workspace=tmp_path, routing={"specialists": ["law", "art"]}))
    workspace.store.conclude(begin(workspace).number, "rejected")
    note = f"import sys; print(sys.argv[1:], file=open({str(tmp_path / 'ran')!r}, 'a'))"
    note += "; sys.exit(1 if '--field=law' in sys.argv else 3)"
    assert Scheduler(workspace, [sys.executable, "-c", note])._run_all() == 1
    assert (tmp_path / "ran").read_text().split() == ["['--field=law']", "['--field=art']", "[]"]


def test_each_auction_weighs_on_one_training_of_its_own_field(tmp_path):
    workspace = Workspace(Settings(workspace=tmp_path, train={"learning_rate": 1}), "law")
    for field, transfer in (("law", 0.4), ("law", 0), ("law", None), ("art", 0.9)):
        contest(workspace.store, field, transfer=transfer)
    first = begin(workspace)
    assert weighted_settings(first).learning_rate == pytest.approx(math.exp(-0.2))
    contest(workspace.store, "law", transfer=0.1)
    assert weighted_settings(first).learning_rate == pytest.approx(math.exp(-0.2))
    assert weighted_settings(begin(workspace)).learning_rate == pytest.approx(math.exp(-0.1))


def test_gaps_draw_collection_and_take_at_most_two_thirds_of_its_exploration(
    tmp_path, tiny_embedder, write_lines
):
    topics = ("volcano eruptions", "tax brackets", "chess openings", "knitting patterns")
    tasks = [{"prompt": f"{topics[n % 4]} {n}", "reference": "x"} for n in range(1200)]
    suite = {"source": str(tmp_path / write_lines("tasks.jsonl", tasks)), "collect": 60, "field": "law"}
    settings = Settings(workspace=tmp_path, suites=[suite], checks={"embedding_model": tiny_embedder})
    workspace = Workspace(settings, "law")

    def explored():
        cycle = begin(workspace)
        offers = workspace.suites.offers(cycle.number, set())
        steering = Steering(offers, Subjects(), 0.5, DEFAULT_FIELDS, near_gaps(cycle, offers))
        answered = (Interaction.of(task, Reply(text="")) for task in steering.survey())
        more = steering.follow_up(
            [CheckedInteraction(interaction=each, verdict=Verdict(status="passed")) for each in answered]
        )
        assert len({task.id for task in more}) == 30
        return [task.prompt.startswith("volcano") for task in more]

    call(workspace.store, "theirs", "volcano eruptions 7", "art")
    contest(workspace.store, "art", "theirs", "all_wrong")
    assert not all(explored()[:4])
    for n in range(40):
        call(workspace.store, f"gap{n}", f"volcano eruptions {29 * n}", "law")
        contest(workspace.store, "law", f"gap{n}", "all_wrong")
    found = explored()
    assert all(found[:20]) and sum(found[20:]) < 7


def test_the_router_learns_from_labels_and_never_from_its_own_guesses(
    verdigris, write_lines, tiny_embedder, tmp_path
):
    asked = {
        "law": "May my landlord keep deposit {}?",
        "art": "Paint fresco number {}",
        None: "Unlabelled {}",
    }
    rows = [
        {"prompt": text.format(n), "response": "Yes", "field": field}
        for field, text in asked.items()
        for n in range(12)
    ]
    settings = {
        "logs": {"paths": [write_lines("log.jsonl", rows)]},
        "checks": {"embedding_model": tiny_embedder},
        "routing": {"specialists": ["law"]},
    }
    (tmp_path / "verdigris.yaml").write_text(json.dumps(settings))
    assert "routing fit" in verdigris("routing", "try", "Hello").err
    workspace = Workspace(load_settings(None))
    for id, field, path in (
        ("named", "law", "named"),
        ("guessed", "law", "clear"),
        ("old", "art", None),
        ("plain", "general", None),
    ):
        call(workspace.store, id, id, field, path)
    texts = {each.text for each in examples_of(workspace)}
    assert len(texts) == 26 and {"named", "old"} < texts

    assert "13 of law, 13 of art" in verdigris("routing", "fit", "--no-confidence").out
    for question, fields in (("Can a landlord keep my deposit?", ["law"]), ("Zebra quiz", ["general"])):
        assert json.loads(verdigris("routing", "try", question, "--json").out)["fields"] == fields
    lacking = verdigris("routing", "fit", "--set", "routing.specialists=[surgery]")
    assert lacking.status == 2 and "surgery has 0 labelled problems" in lacking.err


def test_the_router_holds_no_questions_embedding_and_unlearns_what_is_forgotten(tmp_path, tiny_embedder):
    settings = Settings(
        workspace=tmp_path, routing={"specialists": ["law"]}, checks={"embedding_model": tiny_embedder}
    )
    workspace, random = Workspace(settings), Random(0)
    asked = ["".join(random.choices(string.ascii_lowercase, k=40)) for _ in range(11)]
    for number, text in enumerate(asked):
        call(workspace.store, str(number), text, "law", "named")
    fit_and_save(workspace)
    likeness = (
        load_embedder(tiny_embedder).embed(asked) @ np.array(stored_router(workspace.store).prototypes).T
    )
    assert likeness.max() < 0.8 and refit_without_deleted(workspace) is None
    forget(workspace, *calls_of(id="0"), "were asked for", "tester")
    assert "10 of law" in refit_without_deleted(workspace) and "0" not in stored_router(workspace.store).calls
    forget(workspace, *calls_of(id="1"), "were asked for", "tester")
    assert "deleted too" in refit_without_deleted(workspace) and stored_router(workspace.store) is None
