"""Adding notes to a prompt, within a budget of tokens."""

import re
from collections.abc import Iterable
from typing import Literal

from ...core.records import Message
from ..chat_model import Json
from .asked import with_messages

Place = Literal["system", "question"]
"""Standing advice belongs in the system message. A small model heeds only what follows the question."""

_AROUND_TWO_TURNS = 12
"""Tokens of a chat template."""
_LONGEST_PIECE = 8
_PIECE = re.compile(rf" ?[A-Za-z][a-z]{{0,3}}| {{2,{_LONGEST_PIECE}}}|.", re.DOTALL)


def tokens_in(text: str) -> int:
    """An estimate on the high side, since the model's own tokenizer may be behind a server."""
    return sum(
        1 if piece.isascii() else len(piece.encode(errors="replace")) for piece in _PIECE.findall(text)
    )


def within(notes: Iterable[str], budget: int) -> list[str]:
    """Best first. Each is whole or left out: half a note may say the opposite."""
    kept: list[str] = []
    for note in notes:
        if (
            0 < len(note) <= _LONGEST_PIECE * budget
            and note not in kept
            and (cost := tokens_in(note) + 1) <= budget
        ):
            kept.append(note)
            budget -= cost
    return kept


def add_notes(
    request: Json, notes: Iterable[str], budget: int, *, heading: str = "", place: Place = "system"
) -> tuple[Json, list[str]]:
    """The new request and the notes that fitted. With none, the very same request."""
    headings = [heading] if heading else []
    if not (kept := within(notes, budget - sum(tokens_in(line) + 1 for line in headings))):
        return request, []
    return with_messages(request, with_text(request["messages"], "\n".join(headings + kept), place)), kept


def add_exchange(request: Json, question: str, answer: str, budget: int) -> Json:
    """As if it came just before the caller's question. If it does not fit, the very same request."""
    *earlier, last = request["messages"]
    if last.get("role") != "user" or not within([f"{question}\n{answer}"], budget - _AROUND_TWO_TURNS):
        return request
    turns = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    return with_messages(request, [*earlier, *turns, last])


def with_text(messages: list[Message], text: str, place: Place = "question") -> list[Message]:
    """In a turn that is there already, since many chat templates allow no more of its role."""
    roles = [message.get("role") for message in messages]
    if place == "system":
        if roles[0] not in ("system", "developer"):
            return [{"role": "system", "content": text}, *messages]
        index = 0
    elif "user" in roles:
        index = len(roles) - 1 - roles[::-1].index("user")
    else:
        return [*messages, {"role": "user", "content": text}]
    content = messages[index].get("content") or ""
    longer = [*content, {"type": "text", "text": text}] if isinstance(content, list) else f"{content}\n{text}"
    return [*messages[:index], messages[index] | {"content": longer}, *messages[index + 1 :]]
