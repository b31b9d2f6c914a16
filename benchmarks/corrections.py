"""The agent layer on a real small model, with no change of weights: repeated errors, and each strategy."""

import argparse
import asyncio
import json
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import fmean

import numpy as np

from verdigris.core.settings.models import DecodingSettings, ModelSettings
from verdigris.inference.checkpoint import find_checkpoint
from verdigris.inference.model import LocalModel
from verdigris.promotion.brier import brier_parts
from verdigris.promotion.evaluation import fit_confidence
from verdigris.promotion.statistics import sign_flip_p_value
from verdigris.serving.agent.asked import asked_in
from verdigris.serving.chat_model import ChatModel, Json
from verdigris.serving.embedded.upstream import EmbeddedUpstream

from .corrections_arm import Arm, Outcome, request_for
from .corrections_tasks import KINDS, Problem, cycles_of, problems

TARGET = 0.70
_CORRECTIONS = {"corrections": {"enabled": True}}
_THINKING = {"max_steps": 2, "step_tokens": 32}
_VOTING = {"reasoning": {"strategy": "self_consistency", "samples": 5}}
_SELF_SCORES = {"reflection": {"enabled": True, "dimensions": ["accuracy"]}}
_MEMORY = {"memory": {"kinds": ["semantic", "episodic", "working", "graph"]}}
STRATEGIES: dict[str, Json] = {
    "plain": {},
    "verification": {"reasoning": {"verify": True}},
    "reflection_retry": {"reflection": {"enabled": True, "action": "retry"}},
    "reflection_revise_with_self_scores": _SELF_SCORES,
    "chain_of_thought": {"reasoning": {"strategy": "chain_of_thought", **_THINKING}},
    "plan_and_execute": {"reasoning": {"strategy": "plan_and_execute", **_THINKING}},
    "tree_of_thought": {"reasoning": {"strategy": "tree_of_thought", "samples": 2, **_THINKING}},
    "self_consistency": _VOTING,
    "corrections": _CORRECTIONS,
    "corrections_with_related": {"corrections": {"enabled": True, "related": 2}},
    "memory": _MEMORY,
    "whole_layer": _CORRECTIONS | _MEMORY | _VOTING | _SELF_SCORES,
}


def repeats_in(history: list[list[Outcome]]) -> Counter[str]:
    """A repeat is a wrong answer to a problem that this arm got wrong in any earlier cycle."""
    counts, failed, asked, last_failed = Counter[str](), set[str | None](), set[str](), set[str | None]()
    for outcomes in history:
        wrong = [each.task for each in outcomes if not each.correct]
        for task in wrong:
            if task.problem in failed:
                counts.update(["all", "identical" if task.id in asked else "reworded"])
            counts["of_the_cycle_before"] += task.problem in last_failed
        last_failed = {task.problem for task in wrong}
        failed |= last_failed
        asked |= {each.task.id for each in outcomes}
    return counts


def brier_of(history: list[list[Outcome]]) -> Json:
    """Each cycle is forecast from token probabilities, through a map fitted on the cycles before it."""
    forecasts: list[float] = []
    for number in range(1, len(history)):
        earlier = [each for outcomes in history[:number] for each in outcomes]
        fitted = fit_confidence([each.reply for each in earlier], [each.verdict for each in earlier])
        forecasts += [fitted.forecast(each.reply) for each in history[number]]
    correct = [float(each.correct) for outcomes in history[1:] for each in outcomes]
    parts = brier_parts(np.array(forecasts), np.array(correct))
    return {name: round(float(np.mean(values)), 3) for name, values in vars(parts).items()}


async def run_arm(arm: Arm, bank: list[Problem], options: argparse.Namespace) -> Json:
    history, answering, learning = list[list[Outcome]](), 0.0, 0.0
    for tasks in cycles_of(bank, options.cycles, options.seed):
        start = time.process_time()
        history.append(await arm.ask(tasks))
        answering += time.process_time() - start
        learning += arm.learn(history[-1])
    every = [each for outcomes in history for each in outcomes]
    noted = [each for each in every if each.report.notes]
    return {
        "repeated_errors": repeats_in(history),
        "accuracy_by_cycle": [round(fmean(each.correct for each in outcomes), 3) for outcomes in history],
        "answers_with_a_note": len(noted),
        "wrong_despite_a_note": sum(not each.correct for each in noted),
        "brier": brier_of(history),
        "tokens_per_answer": round(fmean(each.tokens for each in every), 1),
        "cpu_ms_per_answer": round(1000 * answering / len(every), 1),
        "tick_ms_per_answer": round(1000 * learning / len(every), 2),
    }


async def two_arms(model: ChatModel, folder: Path, bank: list[Problem], options: argparse.Namespace) -> Json:
    plain, layer = Arm(model, folder / "without.db", {}), Arm(model, folder / "with.db", _CORRECTIONS)
    with plain.agent, layer.agent:
        arms = {"without": await run_arm(plain, bank, options), "with": await run_arm(layer, bank, options)}
    asked = [asked_in(request_for(task)) for problem in bank for task in problem.wordings]
    with Arm(model, folder / "with.db", _CORRECTIONS).agent as fresh:  # It has embedded none of them yet.
        start = time.process_time()
        for each in asked:
            fresh.corrections.recall(each)
        lookup = (time.process_time() - start) / len(asked)
    before, after = (arm["repeated_errors"] for arm in arms.values())
    reductions = {name: round(1 - after[name] / count, 3) for name, count in before.items() if count}
    overall = reductions.pop("all", None)
    return {
        "repeat_error_reduction": overall,
        "meets_target": overall is not None and overall >= TARGET,
        "reductions": reductions,
        "lookup_ms": round(1000 * lookup, 2),
        "arms": arms,
    }


async def table(
    model: ChatModel, folder: Path, seen: list[Problem], unseen: list[Problem], names: list[str]
) -> Json:
    """Every strategy's store first holds the plain model's answers to the seen problems, with feedback."""
    tasks = [problem.wordings[number // len(KINDS) % 4] for number, problem in enumerate(unseen)]
    kinds = {task.id: problem.kind for task, problem in zip(tasks, unseen, strict=True)}
    plain = Arm(model, folder / "traffic.db", {})
    with plain.agent:
        traffic, baseline = await plain.ask([each.wordings[0] for each in seen]), await plain.ask(tasks)
    rows: Json = {}
    for name in names:
        arm = Arm(model, folder / f"{name}.db", STRATEGIES[name])
        with arm.agent:
            arm.learn(traffic)
            outcomes = baseline if name == "plain" else await arm.ask(tasks)
        gains = np.array(
            [ours.correct - theirs.correct for ours, theirs in zip(outcomes, baseline, strict=True)]
        )
        rows[name] = {
            "accuracy": round(fmean(each.correct for each in outcomes), 3),
            **{
                kind: round(fmean(each.correct for each in outcomes if kinds[each.task.id] == kind), 3)
                for kind in KINDS
            },
            "fixed": int((gains > 0).sum()),
            "broken": int((gains < 0).sum()),
            "p_of_gain": round(sign_flip_p_value(gains.astype(float)), 4),
            "calls": round(fmean(each.report.calls for each in outcomes), 2),
            "tokens": round(fmean(each.tokens for each in outcomes)),
            "with_a_self_score": sum("self_accuracy" in each.report.signals for each in outcomes),
        }
        print(name, json.dumps(rows[name]), flush=True)
    return rows


async def measure(options: argparse.Namespace, folder: Path) -> Json:
    local = LocalModel(find_checkpoint(options.model), ModelSettings(base=options.model))
    upstream = EmbeddedUpstream(local, DecodingSettings(batch_size=64))
    drawn = problems(options.seed, options.problems + options.unseen)
    seen, unseen = drawn[: options.problems], drawn[options.problems :]
    figures: Json = {"model": options.model, "seed": options.seed}
    try:
        model = await upstream.load("base", None)
        if options.cycles:
            figures |= {"tasks": options.cycles * len(seen)} | await two_arms(model, folder, seen, options)
        if options.strategies:
            figures["unseen"] = await table(model, folder, seen, unseen, options.strategies)
    finally:
        await upstream.close()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--seed", type=int, default=1, help="0 is for development")
    parser.add_argument("--problems", type=int, default=100, help="asked in each cycle")
    parser.add_argument("--cycles", type=int, default=5, help="2 or more; 0 leaves the two arms out")
    parser.add_argument("--unseen", type=int, default=120, help="tasks in the table")
    parser.add_argument("--strategies", nargs="*", choices=STRATEGIES, default=list(STRATEGIES))
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(asyncio.run(measure(parser.parse_args(), Path(folder)))))


if __name__ == "__main__":
    main()
