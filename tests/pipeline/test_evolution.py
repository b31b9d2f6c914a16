"""Prompts through the gate, and goals. The tiny model loads and trains, and a script gives its answers."""

import json
import re
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest
import yaml

from verdigris.core.live import Served
from verdigris.core.prompts import Proposal, record_proposal, with_prompt
from verdigris.core.records import Interaction, ModelVersion, Reply, Verdict, as_messages
from verdigris.core.rollouts import Rollouts
from verdigris.core.settings.agent import PromptSettings
from verdigris.core.settings.loading import load_settings
from verdigris.core.traffic import Traffic
from verdigris.pipeline import answering
from verdigris.pipeline.evolution.prompt_cycle import roll_back_declined_prompts
from verdigris.pipeline.evolution.proposing import extended
from verdigris.pipeline.workspace import Workspace
from verdigris.promotion import rollout
from verdigris.serving.agent.learning.minds import EVERYONE, Lesson, Minds
from verdigris.serving.agent.learning.traits import Traits

CORE, GOOD, IDLE = "You are Boxer,\n  who counts.", "Look in the box first.", "Be polite to everyone."


def workspace():
    return Workspace(load_settings(None))


@pytest.fixture
def model(tmp_path, monkeypatch, tiny_model, write_lines):
    """Right on a third of the boxes, on two thirds with the good rule, and on all with an adapter too."""
    from verdigris.inference.model import LocalModel
    from verdigris.pipeline.tracking.tracker import Tracker

    state = SimpleNamespace(drafts=[IDLE, GOOD], asked=[], adapter=None, files=[], sync=Tracker.sync)
    monkeypatch.setattr(Tracker, "sync", lambda *_, **__: True)

    def answer(prompt, temperature):
        state.asked.append(text := "\n".join(turn["content"] for turn in as_messages(prompt)))
        if "one short, general instruction" in text:
            return state.drafts[len(state.asked) % len(state.drafts)]
        if "fenced block" in text:
            return state.files.pop(0)
        skill = 1 + (GOOD in text) * (1 + bool(state.adapter))
        return (
            f"The answer is {7 if temperature or int(re.search(r'box (.+)[?]', text)[1]) % 3 < skill else 3}"
        )

    def ask(_, __, tasks, ___, temperature=0.0):
        return [Reply(text=answer(task.prompt, temperature), token_logprobs=(-0.1,)) for task in tasks]

    def use(self, adapter, use=LocalModel.use):
        state.adapter = adapter
        return use(self, adapter)

    def configure(**changes):
        tasks = ({"prompt": f"What is in box {n}?", "reference": "7"} for n in range(3000))
        suite = {
            "source": write_lines("boxes.jsonl", tasks),
            "claims": False,
            "collect": 24,
            "evaluation": 90,
        }
        settings = {
            "workspace": "work",
            "model": {"base": str(tiny_model()), "device": "cpu"},
            "suites": [suite],
            "train": {"rank": 2, "epochs": 1},
            "agent": {"prompt": {"core": CORE}},
        }
        (tmp_path / "verdigris.yaml").write_text(yaml.safe_dump(settings | changes))

    monkeypatch.setattr(answering, "ask_local", ask)
    monkeypatch.setattr(LocalModel, "use", use)
    state.configure = configure
    configure()
    return state


def test_a_prompt_is_promoted_kept_by_the_next_adapter_exported_and_rolled_back(model, verdigris):
    def status():
        return json.loads(verdigris("status", "--json").out)

    evolved, prompt = verdigris("evolve"), f"{CORE}\n{GOOD}"
    assert evolved.status == 0 and "Promoted" in evolved.out, evolved.err
    assert (status()["prompt"], status()["adapter"]) == (GOOD, None)
    assert all(CORE in text for text in model.asked), "BLUE is judged with the core too"
    judged = {task.prompt for task in workspace().suites.tasks("evaluation")}
    chosen_on = model.asked[: max(place for place, text in enumerate(model.asked) if IDLE in text)]
    assert not any(question in text for text in chosen_on for question in judged)
    assert "no adapter is promoted" in verdigris("export", "--out", "none").err

    model.asked.clear()
    trained = verdigris("cycle", "--force")
    assert trained.status == 0 and "Promoted" in trained.out, trained.err
    assert all(text.startswith(prompt) for text in model.asked)
    assert status()["prompt"] == GOOD and Path(status()["adapter"]).is_dir()
    assert json.dumps(prompt) in Path("work/cycles/2/prompted_pairs.jsonl").read_text()
    assert GOOD not in Path("work/cycles/2/pairs.jsonl").read_text()

    assert verdigris("evolve", "--text", f"{IDLE} {CORE}").status == 3
    assert "Nothing to free" in verdigris("clean").out
    assert verdigris("export", "--format", "adapter", "--out", "out").status == 0
    assert Path("out/system_prompt.txt").read_text() == prompt
    assert verdigris("report").status == 0

    from mlflow import MlflowClient

    from verdigris.pipeline.tracking.tracker import Tracker

    assert model.sync(Tracker(workspace()), running=False)
    client = MlflowClient(uri := f"sqlite:///{Path('work/mlflow.db').resolve()}", uri)
    assert client.get_model_version_by_alias("verdigris", "blue").tags["version"] == status()["blue"]

    assert verdigris("rollback").status == 0 and (status()["prompt"], status()["adapter"]) == (GOOD, None)
    assert verdigris("rollback").status == 0 and status()["prompt"] is None
    assert "a rollback stands" in verdigris("evolve", "--text", GOOD).err
    history = json.loads(verdigris("learnt", "--json").out)["prompts"]
    assert [(each["cycle"], each["outcome"]) for each in history] == [(1, "rolled_back"), (3, "rejected")]


def test_a_prompt_that_is_only_the_core_or_has_no_gain_spends_no_try(model, verdigris):
    assert verdigris("evolve", "--text", CORE).status == 2
    model.drafts = [IDLE]
    assert "Nothing to propose" in verdigris("evolve").out and not workspace().store.cycles()
    assert verdigris("evolve", "--force").status in (3, 4)
    assert "not been tried" in verdigris("evolve", "--force").out


def test_an_interrupted_prompt_goes_on_in_a_scheduled_run_and_to_the_gateway(model, verdigris, monkeypatch):
    from verdigris.pipeline.phases import gate

    model.configure(rollout={"traffic": "live"})
    with monkeypatch.context() as patch:
        patch.setattr(gate, "evaluate_version", lambda *_: (_ for _ in ()).throw(OSError("Power cut.")))
        assert verdigris("evolve", "--text", f"{CORE} {GOOD}").status == 1
    assert "with the gateway" in verdigris("cycle").out
    (live,) = Rollouts(workspace().store).active().values()
    assert (live.cycle, live.green) == (1, with_prompt(live.blue, GOOD))
    assert "not decided yet" in verdigris("evolve").err


def test_users_text_is_not_drafted_from_but_lessons_and_traits_are(model, verdigris, write_lines):
    logs = (
        {"prompt": f"PLANTED. What is in box {n}?", "response": "3", "reference": "7"} for n in range(900)
    )
    suite = {"source": "logs", "claims": False, "evaluation": 40}
    model.configure(logs={"paths": [write_lines("log.jsonl", logs)]}, suites=[suite])
    model.drafts = [IDLE]
    with Minds(workspace().store).editing() as editor:
        editor.set(
            EVERYONE, lessons=(Lesson(text=GOOD, drawn_from=()),), traits={"general": Traits(skill=0.5)}
        )
    assert "From a lesson that rose to everyone" in verdigris("evolve").err
    drafting = [text for text in model.asked if "general instruction" in text]
    assert drafting and not any("PLANTED" in text or "box" in text for text in drafting)
    assert any("have often been wrong" in text for text in model.asked)


def test_a_draft_drops_the_oldest_rule_and_holds_no_copy_of_the_core():
    settings = PromptSettings(core=CORE, tokens=20)
    assert extended(f"Old rule of some length.\n{CORE}\n{IDLE}", [GOOD], set(), settings) == f"{IDLE}\n{GOOD}"
    assert extended(IDLE, [GOOD], {IDLE}, settings) == GOOD


@pytest.mark.parametrize("text", ["Be kindly.", "Be kind, and brief.", 'Never say "Be kind" aloud.'])
def test_a_sentence_that_holds_the_cores_words_stays_whole(text):
    assert extended(text, [], set(), PromptSettings(core="Be kind")) == text


def test_a_changed_core_is_a_changed_baseline(model, verdigris):
    assert verdigris("baseline").status == 0
    changed = verdigris("baseline", "--set", "agent.prompt.core=Be kind.")
    assert changed.status == 2 and "core" in changed.err


@pytest.mark.parametrize(
    ("first", "later", "live", "stays"),
    [
        (0.9, 0.9, True, True),
        (0.9, 0.7, True, True),
        (0.9, 0.3, True, False),
        (0.9, 0.3, False, False),
        (0.55, 0.55, False, True),
        (0.2, 0.2, False, False),
    ],
)
def test_a_prompt_that_falls_under_its_predecessor_after_the_cooldown_rolls_back(
    verdigris, first, later, live, stays
):
    Path("verdigris.yaml").write_text("workspace: work")
    here, blue, random = workspace(), ModelVersion(base_hash="base"), Random(1)
    store, green, traffic = here.store, with_prompt(blue, GOOD), Traffic(here.store)
    record_proposal(store, store.begin_cycle("base", blue).number, Proposal(text=GOOD, origin="Mine."))
    if live:
        settings, rollouts = here.settings.rollout, Rollouts(store)
        rollouts.begin(1, blue, green, rollout.start(settings, 0))
        rollouts.change(1, lambda _, state: rollout.promote(state, "Better.", settings, 0), "gateway")
        rollouts.change(1, lambda _, state: rollout.retire(state, "Cooled down.", 0), "gateway")
    else:
        store.promote(1, blue, green, "Better.")
    rates = [(blue, 0.55)] * 500 + [(green, first)] * 800 + [(green, later)] * 600
    answers = (
        Interaction(id=str(n), prompt="?", response="", model=by.name) for n, (by, _) in enumerate(rates)
    )
    traffic.record("gone", [Served(interaction=each, time=int(each.id)) for each in answers])
    utilities = (0.65 * (random.random() < rate) for _, rate in rates)
    traffic.set_verdicts([(call, Verdict(status="passed"), next(utilities)) for call in traffic.read()])
    for _ in range(2):
        roll_back_declined_prompts(here, "gateway")
    assert store.is_serving(green) == stays and len(store.deployments()) == 2 - stays


def test_a_goal_counts_only_while_its_checked_file_exists_and_keeps_to_the_budget(model, verdigris, tmp_path):
    def run(reply):
        model.files = [reply]
        assert verdigris("cycle").status == 0
        return json.loads(verdigris("learnt", "--json").out)["goals"][0]["open"]

    goal = {"task": "Write double(x).", "tests": ["assert double(2) == 4"]}
    model.configure(suites=[], agent={"goals": {"double.py": goal}}, schedule={"budget": {"calls": 4}})
    path, code = Path("work/goals/double.py"), "def double(x):\n    return 2 * x\n"
    assert "held no file" in run("Done! I have written double.py, and its tests pass.") and not path.exists()
    assert "double(2)" in run("```python\ndef double(x):\n    return x\n```") and not path.exists()
    escape = f"open({str(tmp_path / 'escaped')!r}, 'w').write('x')\n"
    assert (
        run(f"Saved as ../../escaped:\n```python\n{escape}{code}```") and not (tmp_path / "escaped").exists()
    )
    assert run(f"```python\n{code}```") is None and path.read_text() == code
    path.unlink()
    assert "gone" in run(f"```python\n{code}```") and model.files, "the day's calls are spent"

    model.configure(agent={"goals": {"../up.py": goal}})
    assert verdigris("cycle").status == 2


@pytest.mark.parametrize(
    ("name", "tests", "block", "counts"),
    [
        ("double.py", [], "\nI have written the file.", False),
        ("prices.json", [], "\nI have written the file.", False),
        ("prices.json", [], '\n{"fig": 2}', True),
        ("double.py", ["assert double(2) == 4"], "python\n  def double(x):\n    return 2 * x", False),
        ("double.py", ["assert double(2) == 4"], "python\n!pip list\ndef double(x): return 2 * x", False),
        ("double.py", ["assert double(2) == 4"], "text\ndef double(x): return 2 * x", True),
    ],
)
def test_a_goals_file_must_be_readable_as_it_is_written(model, verdigris, name, tests, block, counts):
    model.configure(suites=[], agent={"goals": {name: {"task": "Write it.", "tests": tests}}})
    model.files = [f"```{block}\n```"]
    assert verdigris("cycle").status == 0
    (goal,) = json.loads(verdigris("learnt", "--json").out)["goals"]
    assert (goal["open"] is None) == Path("work/goals", name).exists() == counts
