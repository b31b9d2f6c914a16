"""The next prompt: drafted from training failures, lessons and traits, and chosen on development items."""

import re
from random import Random
from statistics import fmean

from ...core.errors import InputError
from ...core.fields import policy_for
from ...core.progress import notice, printable
from ...core.prompts import Proposal, proposals, weights_of, with_prompt
from ...core.records import CheckedInteraction, Interaction, ModelVersion, Task
from ...core.settings.agent import PromptSettings
from ...data.checks.markdown import question_text
from ...data.suites.suites import LOGS, Suites
from ...promotion.utility import verdict_utility
from ...serving.agent.learning.minds import EVERYONE, Minds
from ...serving.agent.learning.review import faults_in_words
from ...serving.agent.learning.traits import Temperament
from ...serving.agent.notes import within
from ...serving.agent.prompt import asking_for_a_rule, rule_in
from ..unattended.budget import Idle
from ..workspace import Workspace
from .prompt_cycle import Proposer

_LONGEST_PROMPT = 100_000
_TASKS_TO_A_FAILURE = 8
_QUOTED = 600
_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")


def own_prompt(text: str) -> Proposer:
    def propose(workspace: Workspace) -> Proposal:
        own = _without_core(text.strip(), workspace.settings.agent.prompt).strip()
        if not 0 < len(own) <= _LONGEST_PROMPT or _NOT_TEXT.search(own):
            limit = f"1 to {_LONGEST_PROMPT:,} characters"
            raise InputError(f"the prompt must be text of {limit}, besides the core. Give another.")
        if own == workspace.blue().prompt_version:
            raise InputError("BLUE has that prompt already. Give another.")
        return Proposal(text=own, origin="The operator's own text.")

    return propose


def _without_core(prompt: str, settings: PromptSettings) -> str:
    """It comes first anyway, and a copy would outlive a change of it. Inside a sentence, it is no copy."""
    return re.sub(rf"(?m)^{re.escape(settings.core)}(?!\S)", "", prompt, count=1)


def extended(prompt: str, additions: list[str], stale: set[str], settings: PromptSettings) -> str:
    """Past the budget, the oldest lines go."""
    rest = _without_core(prompt, settings)
    lines = [line for line in rest.splitlines() if line.strip() and line not in stale] + additions
    return "\n".join(reversed(within(reversed(lines), settings.tokens)))


def evolved_prompt(*, force: bool) -> Proposer:
    """Unless forced, one that is no better than BLUE's does not spend the gate's error budget."""

    def propose(workspace: Workspace) -> Proposal:
        blue, development = workspace.blue(), workspace.suites.tasks("development")
        if not development:
            raise InputError("suites: no development problems to choose a prompt on. Raise development.")
        candidates = _candidates(workspace, blue)
        if not candidates:
            raise Idle("no failure, lesson or trait gave a prompt that has not been tried.")
        least = _utility(workspace, blue, development)
        notice(f"{least:.3f}  BLUE's utility on {len(development):,} development items")
        scores: dict[str, float] = {}
        for text in candidates:
            scores[text] = _utility(workspace, with_prompt(blue, text), development)
            notice(f"{scores[text]:.3f}  {printable(text.splitlines()[-1])}")
        best = max(scores, key=scores.__getitem__)
        if scores[best] <= least and not force:
            raise Idle("no prompt beat BLUE's on the development items. --force sends the best to the gate.")
        figures = (
            f"utility {scores[best]:.3f} against BLUE's {least:.3f} on {len(development):,} development items"
        )
        return Proposal(text=best, origin=f"From {candidates[best]}. The best of {len(scores)}: {figures}.")

    return propose


def _candidates(workspace: Workspace, blue: ModelVersion) -> dict[str, str]:
    """Each with its source."""
    settings, everyone = workspace.settings, Minds(workspace.store).of(EVERYONE)
    shaped = {
        Temperament(field, settings): traits
        for field, traits in everyone.traits.items()
        if workspace.store.field in ("general", field)
    }
    sources: list[tuple[str, list[str], set[str]]] = [
        ("BLUE's reading of a failure", [rule], set()) for rule in _drafted_rules(workspace, blue)
    ]
    sources += [("a lesson that rose to everyone", [lesson], set()) for lesson in everyone.advice]
    if len(everyone.advice) > 1:
        sources.append(("the lessons that rose to everyone", everyone.advice, set()))
    if shaped:
        notes = [note for temperament, traits in shaped.items() for note in temperament.notes(traits)]
        sources.append(("the traits", notes, {note for each in shaped for note in each.all_notes}))
    earlier, present = proposals(workspace.store), blue.prompt_version or ""
    tried = {
        earlier[cycle.number].text
        for cycle in workspace.store.cycles()
        if cycle.number in earlier and weights_of(cycle.blue) == weights_of(blue)
    }
    found = {
        extended(present, added, stale, settings.agent.prompt): source for source, added, stale in sources
    }
    return {text: source for text, source in found.items() if text not in {"", present, *tried}}


def _drafted_rules(workspace: Workspace, blue: ModelVersion) -> list[str]:
    settings, number = workspace.settings, len(workspace.store.cycles()) + 1
    count, tasks = settings.agent.prompt.candidates, workspace.suites.tasks("training", number)
    tasks = Random(f"{settings.seed}/{number}").sample(tasks, min(len(tasks), _TASKS_TO_A_FAILURE * count))
    failures = [each for each in _checked(workspace, blue, tasks) if each.verdict.status == "contradiction"]
    own = settings.model_copy(update={"suites": [each for each in settings.suites if each.source != LOGS]})
    quotable = [task.prompt for task in Suites(own).tasks("training", number)]
    askings = [
        Task(id=str(place), prompt=asking_for_a_rule(_evidence(each, each.interaction.prompt in quotable)))
        for place, each in enumerate(failures[:count])
    ]
    replies = workspace.ask(weights_of(blue), askings, f"Drafting rules for cycle {number}", 0.7)
    return list(filter(None, (rule_in(reply.text) for reply in replies)))


def _evidence(failure: CheckedInteraction, quotable: bool) -> str:
    """Of what a user asked, the model is told only the field and the kind of fault."""
    answer, verdict = failure.interaction, failure.verdict
    summary = faults_in_words([(answer.field, verdict.kind)])
    if not quotable:
        return summary
    question, response = question_text(answer.prompt)[-_QUOTED:], answer.response[-_QUOTED:]
    return f'The assistant was asked "{question}" and said "{response}". {verdict.evidence}\n{summary}'


def _checked(workspace: Workspace, version: ModelVersion, tasks: list[Task]) -> list[CheckedInteraction]:
    answers = map(Interaction.of, tasks, workspace.ask(version, tasks, "Trying a prompt"))
    return list(workspace.checker.check_all(answers, evaluation=True))


def _utility(workspace: Workspace, version: ModelVersion, tasks: list[Task]) -> float:
    fields = workspace.settings.fields
    checked = _checked(workspace, version, tasks)
    return fmean(
        verdict_utility(each.verdict, policy_for(each.interaction.field, fields)) for each in checked
    )
