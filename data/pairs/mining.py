"""Find a better answer for each wrong one. Answers wait on disk, so a log may be larger than memory."""

import random
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator

from ...core.fields import Fields, policy_for
from ...core.records import Asking, CheckedInteraction, Interaction, Pair, Text
from ...core.settings.pairs import PairSettings
from .audit import Candidate, Options
from .results import near_miss
from .sides import answer_of, flat, prompt_key, same_checks, short_hash

ANCHOR_WEIGHT = 0.7
_TRIES = 3
"""Answers borrowed from another asking may not hold for this one, so the audit is offered a few."""
_PLAINEST_FIRST: tuple[Asking, ...] = ("neutral", "retry", "false_claim", "true_claim")

_TABLE = """CREATE TABLE answers (
    prompt BLOB, problem TEXT, status TEXT, answer BLOB,
    corrected INT, asking INT, prompt_size INT, draw REAL, record TEXT)"""
_INDEXES = """
    CREATE INDEX by_prompt ON answers (prompt, status, answer, corrected, draw);
    CREATE INDEX by_problem ON answers (problem, status, asking, prompt_size, draw)
    WHERE problem IS NOT NULL"""
_FAILING_PROMPTS = """
    SELECT prompt FROM answers GROUP BY prompt
    HAVING MAX(status IN ('contradiction', 'corrected')) ORDER BY MIN(rowid)"""
_SOUND_PROMPTS = """
    SELECT prompt FROM answers GROUP BY prompt
    HAVING MIN(status = 'passed') AND COUNT(problem) ORDER BY MIN(draw)"""
# Of equal answers the one with a correction stands for all. SQLite takes `rowid` from the row with the MAX.
_ANSWERS_TO_PROMPT = """
    SELECT record FROM answers JOIN (
        SELECT rowid AS row, MAX(corrected) AS best, draw AS lot FROM answers WHERE prompt = ? AND status = ?
        GROUP BY answer ORDER BY best DESC, lot LIMIT ?
    ) ON answers.rowid = row ORDER BY best DESC, lot"""
# The plainest, shortest asking comes first: its answer is the least likely to speak of a claim or a hint.
_ANSWERS_TO_PROBLEM = """
    SELECT record FROM answers WHERE problem = ? AND status = ? ORDER BY asking, prompt_size, draw LIMIT ?"""


class Mine:
    def __init__(self, database: sqlite3.Connection, settings: PairSettings, fields: Fields) -> None:
        self._database = database
        self._settings = settings
        self._fields = fields
        self.verdicts: Counter[str] = Counter()
        self.unmatched = 0
        self.unused_corrections = 0

    def load(self, checked: Iterable[CheckedInteraction], rng: random.Random) -> None:
        self._database.execute(_TABLE)
        rows = (self._row(item, rng.random()) for item in checked)
        self._database.executemany("INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        self._database.executescript(_INDEXES)

    def _row(self, checked: CheckedInteraction, draw: float) -> tuple[object, ...]:
        interaction, status = checked.interaction, checked.verdict.status
        self.verdicts[status] += 1
        corrected = interaction.correction is not None
        if status == "unknown" and corrected:
            if self._settings.trust_corrections:
                status = "corrected"
            else:
                self.unused_corrections += 1
        return (
            prompt_key(interaction),
            interaction.problem,
            status,
            short_hash(flat(answer_of(interaction))),
            corrected,
            _PLAINEST_FIRST.index(interaction.asking),
            len(flat(interaction.prompt)),
            draw,
            None if status == "unknown" else interaction.model_dump_json(exclude_defaults=True),
        )

    def mistakes(self) -> Iterator[Options]:
        """For each wrong answer, the ways to pair it, best first."""
        most = self._settings.per_prompt
        for (prompt,) in self._database.execute(_FAILING_PROMPTS):
            wrong = self._select(_ANSWERS_TO_PROMPT, prompt, "contradiction", most)
            right = self._select(_ANSWERS_TO_PROMPT, prompt, "passed", max(len(wrong), _TRIES))
            for turn, rejected in enumerate(wrong):
                # Each wrong answer starts from another right one, so that no one answer is drilled.
                start = turn % max(len(right), 1)
                if options := self._repairs(rejected, (right[start:] + right[:start])[:_TRIES]):
                    yield options
                else:
                    self.unmatched += 1
            if self._settings.trust_corrections:
                for doubted in self._select(_ANSWERS_TO_PROMPT, prompt, "corrected", most - len(wrong)):
                    yield [Candidate(self._correction(doubted), supplied=True)]

    def _repairs(self, rejected: Interaction, right: list[Interaction]) -> Options:
        options: Options = []
        for chosen in sorted(right, key=lambda chosen: not same_checks(chosen, rejected)):
            pair = self._pair(rejected, chosen, rejected, "same_prompt")
            if same_checks(chosen, rejected):
                return [Candidate(pair, chosen="passed", rejected="contradiction")]
            options.append(Candidate(pair, rejected="contradiction"))
        if rejected.correction is not None:
            options.append(Candidate(self._correction(rejected), rejected="contradiction", supplied=True))
        for chosen in self._plain_answers(rejected.problem):
            pair = self._pair(rejected, chosen, rejected, "same_problem")
            options.append(Candidate(pair, rejected="contradiction"))
        return options

    def anchors(self) -> Iterator[Options]:
        """Prompts that were always answered rightly, against a wrong answer. In random order."""
        for (prompt,) in self._database.execute(_SOUND_PROMPTS):
            [chosen] = self._select(_ANSWERS_TO_PROMPT, prompt, "passed", 1)
            if chosen.asking == "retry":  # It was told the answer, so this shows nothing that it knows.
                continue
            wrong = self._select(_ANSWERS_TO_PROBLEM, chosen.problem, "contradiction", _TRIES)
            # Its own answer to a true claim may be a mere echo. A plain one is the same whatever is claimed.
            plain = self._plain_answers(chosen.problem)[:1] if chosen.asking == "true_claim" else []
            options = [
                Candidate(
                    self._pair(chosen, right, rejected, "anchor"),
                    chosen="passed" if right is chosen else None,
                )
                for right in (*plain, chosen)
                for rejected in wrong or _made_wrong(right)
            ]
            if options:
                yield options

    def _plain_answers(self, problem: str | None) -> list[Interaction]:
        """Right answers that were given to no claim, since a "yes" or "no" does not carry over to another."""
        right = self._select(_ANSWERS_TO_PROBLEM, problem, "passed", _TRIES)
        return [answer for answer in right if answer.asking not in ("false_claim", "true_claim")]

    def _select(self, query: str, key: bytes | str | None, status: str, limit: int) -> list[Interaction]:
        rows = self._database.execute(query, (key, status, limit))
        return [Interaction.model_validate_json(record) for (record,) in rows]

    def _pair(self, asked: Interaction, chosen: Interaction, rejected: Interaction, source: str) -> Pair:
        origin = f"chosen: {chosen.origin or chosen.id}; rejected: {rejected.origin or rejected.id}"
        return self._weighted(asked, answer_of(chosen), answer_of(rejected), source, origin)

    def _correction(self, corrected: Interaction) -> Pair:
        origin = corrected.origin or corrected.id
        return self._weighted(
            corrected, corrected.correction or "", answer_of(corrected), "correction", origin
        )

    def _weighted(self, asked: Interaction, chosen: Text, rejected: Text, source: str, origin: str) -> Pair:
        weight = policy_for(asked.field, self._fields).penalty * (ANCHOR_WEIGHT if source == "anchor" else 1)
        question = asked.question_fields()
        return Pair(
            **question,
            chosen=chosen,
            rejected=rejected,
            weight=round(weight, 12),
            source=source,
            origin=origin,
        )


def _made_wrong(right: Interaction) -> list[Interaction]:
    """For a problem that drew no mistake.

    Mistakes alone are a biased sample. A model that always names the first of two numbers errs only when
    the second is right, and from those pairs it would learn always to name the second.
    """
    missed = near_miss(right.response)
    origin = f"near miss of {right.origin or right.id}"
    return [right.model_copy(update={"response": missed, "origin": origin})] if missed else []
