"""Opinions of an answer, from the model itself or from a small classifier. They are never truth."""

import asyncio
import re
from collections.abc import Sequence

import numpy as np

from ...core.errors import InputError
from ...inference.onnx_model import OnnxModel
from ..chat_model import ChatError, ChatModel, Json
from .asked import asked_in
from .tally import Tally, together

_RATE = "Rate {what} from 0 (worst) to 10 (best). Reply with the number alone."
_SCALE = re.compile(r"\b(?:0|1) ?(?:\(worst\) )?(?:to|-) ?10\b|(?:/|out of) ?10\b")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_SCORE_TOKENS = 16


async def rate(model: ChatModel, request: Json, tally: Tally, text: str, what: str) -> float | None:
    """The model's score of `text` as a reply to the request, from 0 to 1. None if it gave none."""
    messages = [
        *request["messages"],
        {"role": "assistant", "content": text},
        {"role": "user", "content": _RATE.format(what=what)},
    ]
    try:
        return read_score(await tally.ask(model, request, messages, temperature=0, max_tokens=_SCORE_TOKENS))
    except ChatError:  # An opinion is not worth losing the answer for.
        return None


def read_score(reply: str) -> float | None:
    """Only a lone number: a model that repeats its answer, "7 + 2 = 9", has scored nothing."""
    numbers = _NUMBER.findall(_SCALE.sub("", reply))
    if len(numbers) != 1 or not 0 <= (score := float(numbers[0])) <= 10:
        return None
    return score if score < 1 else score / 10  # A model that says 0.95 has its own scale in mind.


class Classifier:
    """A sequence classifier on ONNX Runtime, which reads the question and then the answer."""

    def __init__(self, name: str, label: int) -> None:
        place = "agent.reflection.classifier"
        try:
            model = OnnxModel.find(name)
            shape = model.run(["probe"])[0].shape if model else ()
        except Exception as error:  # The hub, its HTTP client and the runtime share no base class.
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{place}: cannot load {name} ({cause}). Name a folder that holds it."
            ) from error
        if model is None or len(shape) != 2:
            raise InputError(
                f"{place}: {name} is no text classifier. It needs model.onnx and tokenizer.json."
            )
        if label >= max(shape[1], 2):
            raise InputError(f"{place}_label: {name} has no class {label}. They count from 0.")
        self._model, self._label = model, label

    def score(self, question: str, answer: str) -> float:
        # The model reads 256 tokens, and a long question must leave room for the answer.
        [logits] = self._model.run([f"{question[-400:]}\n{answer[:4000]}"])[0]
        logits = np.append(0, logits) if len(logits) == 1 else logits  # One logit is the odds of class 1.
        weights = np.exp(logits - logits.max())
        return float(weights[self._label] / weights.sum())


class Scorer:
    def __init__(self, judge: ChatModel, dimensions: Sequence[str], classifier: Classifier | None) -> None:
        self._judge, self._dimensions, self._classifier = judge, dimensions, classifier

    async def scores(self, request: Json, tally: Tally, answer: str) -> dict[str, float]:
        """By the names under which the calibrator gets them."""
        rated = await together(
            rate(self._judge, request, tally, answer, f"the {dimension} of your last answer")
            for dimension in self._dimensions
        )
        scores = {
            f"self_{dimension}": score
            for dimension, score in zip(self._dimensions, rated, strict=True)
            if score is not None
        }
        if self._classifier:
            question = asked_in(request).question
            scores["classifier"] = await asyncio.to_thread(self._classifier.score, question, answer)
        return scores
