"""A specialist reads an answer, without being told whose it is, and says how likely it is to be right."""

import math
import re

from ...core.records import Interaction, Message
from ..agent.asked import text_of
from ..chat_model import Json
from .arbiter import agree
from .replies import token_logprobs

_REVIEW = "Someone answered: {answer}\nIs that right? Say yes or no."
_REVIEW_TOKENS = 32
_OPENING = re.compile(r"\W*(yes|no)\b", re.IGNORECASE)


def review_request(messages: list[Message], answer: str, *, logprobs: bool) -> Json:
    *earlier, last = messages
    review = _REVIEW.format(answer=answer)
    if last["role"] == "user" and isinstance(last.get("content"), str):
        asked = [*earlier, last | {"content": f"{last['content']}\n{review}"}]
    else:
        asked = [*messages, {"role": "user", "content": review}]
    request: Json = {"messages": asked, "temperature": 0, "max_tokens": _REVIEW_TOKENS}
    return request | {"logprobs": True} if logprobs else request


def belief_in(answer: Interaction, review: Json, prior: float) -> float:
    """By the review's yes or no. A small model answers the question again instead, and is read by that.

    Either is as firm as the probability that the model gave to saying it. The rest of the belief stays
    at `prior`, or else a hair between two half-hearted yeses would overrule the field's own specialist.
    """
    text, logprobs = text_of(review), token_logprobs(review)
    if opening := _OPENING.match(text):
        approves, logprobs = opening[1].lower() == "yes", logprobs[:1]
    elif any(map(str.isdigit, text)):
        approves = agree(answer, answer.model_copy(update={"response": text}))
    else:
        return prior
    firmness = math.exp(min(sum(logprobs), 0))
    return firmness * approves + (1 - firmness) * prior
