"""How often verdicts are right: on hard code answers, GSM8K answers, HumanEval solutions and mutants."""

import ast
import json
import random
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from verdigris.core.records import Interaction, Verdict
from verdigris.core.settings.checks import CheckSettings
from verdigris.data.checks.checker import Checker

from .check_cases import code_answer, gsm8k_answers, humaneval, json_lines, passes_unconfined, shared_folder

MUTANTS_PER_PROBLEM = 3
OPPOSITES: dict[type[ast.AST], Any] = {
    **{ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.Div: ast.Mult, ast.FloorDiv: ast.Mult},
    **{ast.Mod: ast.FloorDiv, ast.And: ast.Or, ast.Or: ast.And, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq},
    **{
        ast.Lt: ast.GtE,
        ast.GtE: ast.Lt,
        ast.Gt: ast.LtE,
        ast.LtE: ast.Gt,
        ast.In: ast.NotIn,
        ast.NotIn: ast.In,
    },
}


def verdicts(answers: Iterable[Interaction]) -> list[Verdict]:
    with Checker(CheckSettings(cross_session=False)) as checker:
        return [each.verdict for each in checker.check_all(answers)]


def mutate(node: ast.AST) -> bool:
    """Make one small fault in `node`, if it is of a kind that can take one."""
    match node:
        case ast.BinOp() | ast.AugAssign() | ast.BoolOp() if type(node.op) in OPPOSITES:
            node.op = OPPOSITES[type(node.op)]()
        case ast.Compare() if type(node.ops[0]) in OPPOSITES:
            node.ops[0] = OPPOSITES[type(node.ops[0])]()
        case ast.Constant(value=bool(truth)):
            node.value = not truth
        case ast.Constant(value=int(number)):
            node.value = number + 1
        case ast.Return(value=ast.Call() | ast.Name()):
            node.value = None
        case _:
            return False
    return True


def mutants(problem: dict[str, Any], source: random.Random) -> list[str]:
    given_lines = problem["prompt"].count("\n")
    found: list[str] = []
    places = list(range(sum(1 for _ in ast.walk(ast.parse(problem["solution"])))))
    source.shuffle(places)
    for place in places:
        tree = ast.parse(problem["solution"])
        node = list(ast.walk(tree))[place]
        if getattr(node, "lineno", 0) > given_lines and mutate(node):
            found.append(ast.unparse(tree))
        if len(found) == MUTANTS_PER_PROBLEM:
            break
    return found


def hard_cases(shared: Path) -> dict[str, Any]:
    cases = json_lines(shared / "cases/code_answers.jsonl")
    allowed = {
        "passed": {"passed"},
        "contradiction": {"contradiction"},
        "not passed": {"contradiction", "unknown"},
    }
    found = zip(cases, verdicts(map(Interaction.model_validate, cases)), strict=True)
    return {
        "cases": len(cases),
        "cases_right": sum(got.status in allowed[case["expect"]] for case, got in found),
    }


def gsm8k(shared: Path) -> dict[str, Any]:
    answers, labels = zip(*gsm8k_answers(shared), strict=True)
    agreed = 0
    others = Counter[str]()
    for answer, label, verdict in zip(answers, labels, verdicts(answers), strict=True):
        if verdict.status == ("passed" if label else "contradiction"):
            agreed += 1
        else:
            others[f"labelled {'right' if label else 'wrong'}, {verdict.status} ({verdict.kind})"] += 1
            print(answer.id, label, verdict.evidence)
    return {
        "gsm8k_answers": len(answers),
        "gsm8k_agreement": round(agreed / len(answers), 4),
        "gsm8k_others": others,
    }


def code(shared: Path) -> dict[str, Any]:
    problems = humaneval(shared)
    solutions = verdicts(code_answer(problem, problem["solution"]) for problem in problems)
    source = random.Random(0)
    broken = [(problem, mutant) for problem in problems for mutant in mutants(problem, source)]
    found = verdicts(code_answer(*each) for each in broken)
    statuses = Counter(verdict.status for verdict in found)
    # Plain Python is the oracle, but not for mutants that ran into a limit: it has none.
    ended = [(*each, got) for each, got in zip(broken, found, strict=True) if " limit" not in got.evidence]
    disputed = sum(
        passes_unconfined(f"{mutant}\n{problem['tests']}") != (got.status == "passed")
        for problem, mutant, got in ended
    )
    return {
        "humaneval_solutions": len(problems),
        "humaneval_passed": sum(verdict.status == "passed" for verdict in solutions),
        "mutants": len(broken),
        "mutants_caught": round(statuses["contradiction"] / len(broken), 4),
        "mutants_passed": statuses["passed"],
        "mutants_unknown": statuses["unknown"],
        "mutants_at_a_limit": len(broken) - len(ended),
        "mutants_where_plain_python_differs": disputed,
    }


def main() -> None:
    shared = shared_folder(__doc__)
    print(json.dumps(hard_cases(shared) | gsm8k(shared) | code(shared)))


if __name__ == "__main__":
    main()
