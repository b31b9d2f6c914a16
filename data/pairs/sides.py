"""Views of a prompt or an answer, which may be plain text or chat messages."""

import hashlib
import json
import unicodedata

from ...core.records import Interaction, Message, Question, Text, as_messages


def answer_of(interaction: Interaction) -> Text:
    if not interaction.tool_calls:
        return interaction.response
    return [{"role": "assistant", "content": interaction.response, "tool_calls": interaction.tool_calls}]


def as_interaction(question: Question, answer: Text, name: str) -> Interaction:
    """What the checker needs to judge one side. Of several turns the last is the answer."""
    *earlier, last = as_messages(answer, "assistant")
    prompt = [*as_messages(question.prompt), *earlier] if earlier else question.prompt
    given = {"id": name, "response": last.get("content") or "", "tool_calls": last.get("tool_calls")}
    return Interaction.model_validate(question.question_fields() | given | {"prompt": prompt})


def flat(text: Text) -> str:
    """The words and tool calls alone, without the spacing at line ends that nobody sees."""
    joined = text if isinstance(text, str) else "\n".join(map(_flat_message, text))
    return "\n".join(line.rstrip() for line in unicodedata.normalize("NFC", joined).strip().split("\n"))


def _flat_message(message: Message) -> str:
    # Servers give each call a random id, which says nothing about the answer.
    calls = [call.get("function", call) for call in message.get("tool_calls") or ()]
    return str(message.get("content") or "") + (json.dumps(calls, sort_keys=True) if calls else "")


def short_hash(*parts: str) -> bytes:
    return hashlib.blake2b("\0".join(parts).encode(), digest_size=16).digest()


def prompt_key(question: Question) -> bytes:
    """Equal when a model sees the same thing, be it written as text or as one user message."""
    turns = (f"{message['role']}:{flat([message])}" for message in as_messages(question.prompt))
    return short_hash(*turns, json.dumps(question.tools, sort_keys=True) if question.tools else "")


def same_checks(first: Question, second: Question) -> bool:
    """Whether a verdict on an answer to one asking of a prompt also holds for another asking of it."""
    return all(
        getattr(first, key) == getattr(second, key) for key in ("field", "reference", "tests", "json_schema")
    )
