"""Find evaluation items among training prompts: the same problem, the same words, or nearly the same words.

Generated suites share templates, instructions and worked examples. So an item is known by the word pairs that
are its own, which few other items have, and by its numbers, which must all be there.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from ...core.records import Question, as_messages
from ..readers.problems import is_declared
from ..readers.values import shown

Words = tuple[str, ...]
Shingle = tuple[str, str]

_NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"
# A whole sum is one word, so that "7 + 8" is found in neither "7 + 9" nor "7 + 8 + 2".
_WORD = re.compile(
    rf"(?:(?<![\w)])-)?{_NUMBER}(?:[ ()]{{0,4}}(?:\*\*|[-+*/^%x])[ (]{{0,4}}-?{_NUMBER})*"
    r"|[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+|[+*/^<>]"
)
_SIGNS = str.maketrans({"\u00d7": "*", "\u00f7": "/", "\u2212": "-", "\u2019": "'"})
_IN_A_SUM = str.maketrans({"x": "*", " ": None, ",": None})
_FILLER = frozenset({"a", "an", "the", "is", "are", "s", "please", "do", "does"})

_FEWEST_OWN_SHINGLES = 8
_SHARE_THAT_MAY_DIFFER = 0.5
_FEWEST_WORDS_TO_QUOTE = 3


def words_of(text: str) -> Words:
    found: list[str] = _WORD.findall(unicodedata.normalize("NFKC", text).translate(_SIGNS).casefold())
    return tuple(
        word.translate(_IN_A_SUM) if _is_number(word) else word for word in found if word not in _FILLER
    )


def _is_number(word: str) -> bool:
    return word[0].isdigit() or word[0] == "-"


def _user_turns(question: Question) -> list[Words]:
    messages = as_messages(question.prompt)
    asked = [message for message in messages if message["role"] == "user"] or messages
    return [words_of(str(message.get("content") or "")) for message in asked]


@dataclass(frozen=True)
class _Item:
    name: str
    words: Words
    declared: bool
    own: frozenset[Shingle]
    numbers: frozenset[str]


class HeldOut:
    def __init__(self, questions: Iterable[Question]) -> None:
        questions = list(questions)
        turns = [_user_turns(question) for question in questions]
        problems = [
            question.problem or asked for question, asked in zip(questions, map(tuple, turns), strict=True)
        ]
        self._by_problem = {question.problem: _name(question) for question in questions if question.problem}
        # A turn that several problems share is a worked example, or a follow-up such as "Are you sure?".
        problems_with_turn = _spread(zip(problems, turns, strict=True))
        cores = [_core(asked, problems_with_turn) for asked in turns]
        self._examples = {turn for asked in turns for turn in asked[:-1] if problems_with_turn[turn] > 1}
        self._exact = {core: _name(question) for core, question in zip(cores, questions, strict=True) if core}

        spread = _spread((problem, pairwise(core)) for problem, core in zip(problems, cores, strict=True))
        few = 1 + len(set(problems)) // 200
        self._items: list[_Item] = []
        self._by_own: defaultdict[Shingle, list[int]] = defaultdict(list)
        self._by_rarest: defaultdict[Shingle, list[_Item]] = defaultdict(list)
        for question, core in zip(questions, cores, strict=True):
            own = frozenset(shingle for shingle in pairwise(core) if spread[shingle] <= few)
            numbers = frozenset(word for shingle in own for word in shingle if _is_number(word))
            item = _Item(_name(question), core, is_declared(question.problem), own, numbers)
            if len(core) >= _FEWEST_WORDS_TO_QUOTE or (len(core) > 1 and any(map(_is_number, core))):
                self._by_rarest[min(pairwise(core), key=spread.__getitem__)].append(item)
            if len(own) >= _FEWEST_OWN_SHINGLES:
                for shingle in own:
                    self._by_own[shingle].append(len(self._items))
                self._items.append(item)

    def match(self, question: Question) -> str | None:
        """Which evaluation item this question gives away, and how."""
        if question.problem in self._by_problem:
            return f"the same problem as {self._by_problem[question.problem]}"
        if not self._exact:
            return None
        *earlier, last = _user_turns(question)
        for words in (*(turn for turn in earlier if turn not in self._examples), last):
            if words in self._exact:
                return f"the same prompt as {self._exact[words]}"
            if item := self._resembled(words, is_declared(question.problem)):
                return f"nearly the same prompt as {item.name}"
        return None

    def _resembled(self, words: Words, declared: bool) -> _Item | None:
        """Two problems that were both named by their makers, and named differently, are taken to differ."""
        shingles = dict.fromkeys(pairwise(words))
        for item in (item for shingle in shingles for item in self._by_rarest.get(shingle, ())):
            if not (declared and item.declared) and f" {' '.join(item.words)} " in f" {' '.join(words)} ":
                return item
        hits = Counter(index for shingle in shingles for index in self._by_own.get(shingle, ()))
        for index, found in hits.items():
            item = self._items[index]
            # One changed word in a short question makes another question, so the allowance starts at none.
            allowance = _SHARE_THAT_MAY_DIFFER * (len(item.own) - _FEWEST_OWN_SHINGLES)
            if (
                len(item.own) - found <= allowance
                and not (declared and item.declared)
                and item.numbers <= {*words}
            ):
                return item
        return None


def _spread(parts_by_problem: Iterable[tuple[object, Iterable[Words]]]) -> Counter[Words]:
    """In how many different problems each part occurs."""
    return Counter(
        part for _, part in {(problem, part) for problem, parts in parts_by_problem for part in parts}
    )


def _core(turns: list[Words], problems_with_turn: Counter[Words]) -> Words:
    """The turn that states the problem: the longest that is this problem's alone, or else the last."""
    own = [turn for turn in turns if problems_with_turn[turn] == 1]
    return turns[-1] if not own or turns[-1] in own else max(own, key=len)


def _name(question: Question) -> str:
    return (
        getattr(question, "id", None)
        or question.problem
        or shown(as_messages(question.prompt)[-1]["content"])
    )
