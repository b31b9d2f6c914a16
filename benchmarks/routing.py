"""No routing, matched, mismatched, routed and arbitrated, with specialists that the pipeline trains."""

import argparse
import asyncio
import json
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from verdigris.core.files import read_records
from verdigris.core.records import CheckedInteraction, Interaction, Reply, Task
from verdigris.data.suites.splits import Split
from verdigris.pipeline.phases.phase import Cycle, CycleFiles
from verdigris.pipeline.workspace import Workspace
from verdigris.promotion.statistics import Floats, Ints, cluster_sums, clustered_mean, sign_flip_p_value
from verdigris.promotion.utility import verdict_utility
from verdigris.serving.agent.asked import text_of
from verdigris.serving.chat_model import Json
from verdigris.serving.routing.learnt import Learnt
from verdigris.serving.routing.mismatch import signature
from verdigris.serving.routing.replies import KEY

from .routing_arms import Arm, Remembering, run_arm
from .routing_items import ACROSS, across, elsewhere
from .routing_models import FIELDS, describe, on_both_fields, specialist, staged

_PROBLEMS_ACROSS = 15


class Scored(NamedTuple):
    right: Floats
    utility: Floats
    accounts: list[Json]
    calls: int


def kind_of(task: Task) -> str:
    return "across" if task.id.startswith(ACROSS) else task.field


def require_unseen(cycles: Sequence[Cycle], tasks: Sequence[Task]) -> None:
    for cycle in cycles:
        for record in cycle.workspace.store.cycles():
            files = CycleFiles(cycle.workspace.cycle_folder(record.number))
            for path in filter(Path.exists, (files.verdicts, files.traffic)):
                seen = {item.interaction.problem for item in read_records(path, CheckedInteraction)}
                if seen & {task.problem for task in tasks}:
                    raise SystemExit(f"{path} holds a problem of the benchmark.")


def score(workspace: Workspace, tasks: Sequence[Task], completions: Sequence[Json], calls: int) -> Scored:
    """Only here is the reference read. An abstention counts as wrong."""
    replies = (Reply(text=text_of(c), finish_reason=c["choices"][0]["finish_reason"]) for c in completions)
    checked = list(workspace.checker.check_all(map(Interaction.of, tasks, replies), evaluation=True))
    fields = workspace.settings.fields
    return Scored(
        np.array([each.verdict.status == "passed" for each in checked], dtype=float),
        np.array([verdict_utility(each.verdict, fields[each.interaction.field]) for each in checked]),
        [each[KEY] for each in completions],
        calls,
    )


async def run_arms(root: Path, stage: Workspace, both: Workspace, tasks: list[Task]) -> dict[str, Scored]:
    general, own = ["general"] * len(tasks), [task.field for task in tasks]
    unnamed, other = [None] * len(tasks), dict(zip(FIELDS, reversed(FIELDS), strict=True))
    arms = {
        "no_routing": Arm(stage, general),
        "matched": Arm(stage, own),
        "mismatched": Arm(stage, [other[field] for field in own]),
        "routed": Arm(stage, unnamed),
        "arbitrated": Arm(stage, unnamed, {"fan_out": "always"}),
        "arbitrated_without_checks": Arm(stage, unnamed, {"fan_out": "always", "checks": False}),
        "one_adapter": Arm(both, general),
    }
    upstream, scored = Remembering(stage, root / "replies.jsonl"), dict[str, Scored]()
    try:
        for name, arm in arms.items():
            upstream.calls = 0
            completions = await run_arm(arm, tasks, upstream)
            scored[name] = score(stage, tasks, completions, upstream.calls)
            print(f"{name}: {scored[name].right.mean():.1%} right", flush=True)
    finally:
        await upstream.stop()
    return scored


def difference(first: Scored, second: Scored, problems: Ints) -> dict[str, Any]:
    """The askings of one problem are one cluster. The p is one-sided, and d is Cohen's, as in the paper."""
    gains, spread = (
        first.right - second.right,
        np.sqrt((first.right.var(ddof=1) + second.right.var(ddof=1)) / 2),
    )
    interval = clustered_mean(gains, problems, swing=1).interval()
    return {
        "gain": round(float(gains.mean()), 3),
        "interval": [round(interval.low, 3), round(interval.high, 3)],
        "p": float(f"{sign_flip_p_value(cluster_sums(gains, problems)):.2g}"),
        "d": round(float(gains.mean() / spread), 2),
    }


def figures(arm: Scored, tasks: Sequence[Task]) -> dict[str, Any]:
    """Confidence and Brier are of the answers that were given, and that no check had refuted."""
    kinds = np.array(list(map(kind_of, tasks)))
    pairs = zip(arm.accounts, arm.right.tolist(), strict=True)
    standing = ((each["confidence"], bool(right)) for each, right in pairs if each["verdict"] != "all_wrong")
    given = [(confidence, right) for confidence, right in standing if confidence is not None]
    return {
        "accuracy": round(float(arm.right.mean()), 3),
        "by_kind": {kind: round(float(arm.right[kinds == kind].mean()), 3) for kind in (*FIELDS, "across")},
        "utility": round(float(arm.utility.mean()), 3),
        "brier": round(float(np.mean([(confidence - right) ** 2 for confidence, right in given])), 3),
        "confidence": round(signature(given).confidence, 3),
        "mismatch": signature(given).mismatch,
        "calls_per_answer": round(arm.calls / len(tasks), 2),
        "abstained": sum(each["action"] is not None for each in arm.accounts),
        "verdicts": Counter(each["verdict"] for each in arm.accounts if each["verdict"]),
    }


def router_figures(stage: Workspace, tasks: Sequence[Task], split: Split) -> dict[str, Any]:
    if (router := Learnt().refreshed(stage.store).router) is None:
        raise SystemExit("The router was not stored.")
    questions = [(kind_of(task), task.prompt) for task in tasks] + [("neither", q) for q in elsewhere(split)]
    long = [("long", " ".join(elsewhere(split)) * 50)] * 20
    sent: dict[str, Counter[str]] = {}
    times: list[float] = []
    for kind, prompt in [*questions, *long]:
        began = time.perf_counter()
        to = router.destination(prompt, stage.settings)
        times.append(1000 * (time.perf_counter() - began))
        sent.setdefault(kind, Counter())["both" if len(to.fields) > 1 else to.fields[0]] += 1
    median, slow = np.percentile(times[: len(questions)], [50, 99]).round(1).tolist()
    longest = round(float(np.median(times[len(questions) :])), 1)
    del sent["long"]
    return {"routing_ms": median, "routing_ms_p99": slow, "routing_ms_long": longest, "sent_to": sent}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", type=Path, default=Path("runs/bench-routing"))
    parser.add_argument(
        "--split", choices=["final", "development"], default="final", help="Tune on the second."
    )
    parser.add_argument(
        "--cycles", type=int, default=2, help="Most that a specialist gets to be promoted in."
    )
    options = parser.parse_args()
    root, split = options.workspace, options.split
    trained = {field: specialist(root, field, options.cycles) for field in FIELDS}
    one = on_both_fields(root, list(trained.values()))
    stage, both = staged(root, trained), staged(root, {"general": one})
    tasks = stage.suites.tasks(split) + across(split, _PROBLEMS_ACROSS)
    require_unseen([*trained.values(), one], tasks)
    with stage.checker:
        arms = asyncio.run(run_arms(root, stage, both, tasks))
    problems = np.unique([task.problem or "" for task in tasks], return_inverse=True)[1]

    def between(first: str, second: str) -> dict[str, Any]:
        return difference(arms[first], arms[second], problems)

    result = {
        "items": len(tasks),
        "models": {name: describe(cycle) for name, cycle in (trained | {"one_adapter": one}).items()},
        "arms": {name: figures(arm, tasks) | between(name, "no_routing") for name, arm in arms.items()},
        "either_specialist_right": round(
            float(np.maximum(arms["matched"].right, arms["mismatched"].right).mean()), 3
        ),
        "arbitrated_over_matched": between("arbitrated", "matched"),
        "gain_from_checks": between("arbitrated", "arbitrated_without_checks"),
        "one_adapter_over_matched": between("one_adapter", "matched"),
        **router_figures(stage, tasks, split),
        "arbitrated_gain": between("arbitrated", "no_routing")["gain"],
        "routed_minus_matched": between("routed", "matched")["gain"],
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
