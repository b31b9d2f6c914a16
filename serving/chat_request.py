"""A client's request, parted into what the model may see and what is stored about it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..core.hashing import digest
from ..core.records import Message, Question
from ..core.settings.root import Settings
from ..data.readers.chat import read_message
from ..data.readers.problems import problem_of
from ..data.readers.set_aside import BadRecordError
from ..data.readers.values import label, question_details, validated
from .chat_model import ChatError, Json

# Named one by one: servers have keys of their own that pick an adapter, such as llama.cpp's `lora`.
_FORWARDED = frozenset(
    {"messages", "tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"}
    | {"max_tokens", "max_completion_tokens", "n", "stop", "seed", "response_format", "stream_options"}
    | {"temperature", "top_p", "top_k", "min_p", "logit_bias", "logprobs", "top_logprobs"}
    | {"frequency_penalty", "presence_penalty", "repetition_penalty"}
    | {"reasoning_effort", "verbosity", "prediction", "modalities", "audio"}
)
_WITHHELD = frozenset(
    {"model", "stream", "metadata", "user", "safety_identifier"}
    | {"store", "service_tier", "prompt_cache_key", "prompt_cache_retention"}
)
_LONGEST_NAME = 512
_MOST_CHOICES = 128


@dataclass(frozen=True, slots=True)
class ChatRequest:
    body: Json
    """For the model."""
    question: Question
    stream: bool
    user: str | None
    session: str | None
    size: int
    """In bytes, as it came."""
    identity: str | None = None
    persona: str | None = None
    has_media: bool = False
    names_field: bool = False
    """The client did. Otherwise the question's field is `logs.field`, and the router may choose another."""


def read_request(given: Json, size: int, settings: Settings) -> ChatRequest:
    try:
        return _read(given, size, settings)
    except BadRecordError as error:
        raise ChatError(400, str(error)) from error


def _read(given: Json, size: int, settings: Settings) -> ChatRequest:
    body = {key: value for key, value in given.items() if key not in _WITHHELD and value is not None}
    if unknown := body.keys() - _FORWARDED - set(settings.serve.extra_parameters):
        raise BadRecordError(
            f'unknown parameter "{min(unknown):.60}". Remove it, or list it in serve.extra_parameters.'
        )
    if not isinstance(stream := given.get("stream"), bool | None):
        raise BadRecordError('"stream" must be true or false.')
    if not stream:
        body.pop("stream_options", None)
    if type(choices := body.get("n", 1)) is not int or not 1 <= choices <= _MOST_CHOICES:
        raise BadRecordError(f'"n" must be a whole number from 1 to {_MOST_CHOICES}.')
    if not isinstance(metadata := given.get("metadata"), dict | None):
        raise BadRecordError('"metadata" must be an object, such as {"field": "mathematics"}.')
    metadata = metadata or {}
    told = {key: metadata.get(key) for key in ("reference", "tests")} | {"field": _name(metadata, "field")}
    prompt = _prompt(body.get("messages"))
    asked = {"prompt": prompt, "problem": problem_of(prompt), "tools": body.get("tools") or None}
    details = question_details(told, settings.logs.field, settings.fields)
    question = validated(Question, details | asked | {"json_schema": _schema(body)})
    user = _name(given, "safety_identifier") or _name(given, "user")
    session, identity, persona = (_name(metadata, key) for key in ("session", "identity", "persona"))
    parts = (
        part for each in body["messages"] if isinstance(each.get("content"), list) for part in each["content"]
    )
    has_media = not all(map(_is_text, parts))
    named = told["field"] is not None
    return ChatRequest(body, question, bool(stream), user, session, size, identity, persona, has_media, named)


def _name(values: Mapping[str, Any], key: str) -> str | None:
    value = values.get(key)
    if not isinstance(value, str | int | None) or len(str(value)) > _LONGEST_NAME:
        raise BadRecordError(f'"{key}" must be text of at most {_LONGEST_NAME} characters.')
    return label(value)


def _schema(body: Json) -> Any:
    match body:
        case {"response_format": {"json_schema": {"schema": schema}}}:
            return schema
        case _:
            return None


def _prompt(messages: Any) -> list[Message]:
    if not (messages and isinstance(messages, list) and all(map(_has_role, messages))):
        raise BadRecordError('"messages" must be a list such as [{"role": "user", "content": "Hello"}].')
    return [read_message(message | {"content": _as_text(message.get("content"))}) for message in messages]


def _has_role(message: Any) -> bool:
    return isinstance(message, dict) and isinstance(message.get("role"), str)


def _as_text(content: Any) -> Any:
    if isinstance(content, str | None):
        return content
    if not (isinstance(content, list) and all(isinstance(part, dict) for part in content)):
        raise BadRecordError('a message\'s "content" must be text, or a list of parts that have a "type".')
    # The hash keeps one question about two pictures from counting as one problem.
    return [part if _is_text(part) else f"[{part.get('type')!s:.40} {digest(part)[:12]}]" for part in content]


def _is_text(part: Json) -> bool:
    return "text" in part or "refusal" in part
