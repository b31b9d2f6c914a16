"""A client's request, parted into what the model may see and what is stored about it."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..core.hashing import digest
from ..core.records import Question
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
    | {"store", "service_tier", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"}
)
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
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
    may_be_stored: bool = True


def read_request(given: Json, size: int, settings: Settings) -> ChatRequest:
    stream = _flag(given, "stream", default=False)
    body = _body(given, stream, settings.serve.extra_parameters)
    if not isinstance(metadata := given.get("metadata"), dict | None):
        raise _refusal("metadata", 'must be an object, such as {"field": "mathematics"}.')
    metadata = metadata or {}
    field = _name(metadata, "field")
    parts = (
        part for each in body["messages"] if isinstance(each.get("content"), list) for part in each["content"]
    )
    return ChatRequest(
        body,
        _question(body, metadata, field, settings),
        stream,
        user=_name(given, "safety_identifier") or _name(given, "user"),
        session=_name(metadata, "session"),
        size=size,
        identity=_name(metadata, "identity"),
        persona=_name(metadata, "persona"),
        has_media=not all(map(_is_text, parts)),
        names_field=field is not None,
        may_be_stored=_flag(given, "store", default=True) or not settings.serve.store_opt_out,
    )


def _body(given: Json, stream: bool, extra_parameters: tuple[str, ...]) -> Json:
    body = {key: value for key, value in given.items() if key not in _WITHHELD and value is not None}
    if unknown := body.keys() - _FORWARDED - set(extra_parameters):
        name = min(unknown)[:60]
        advice = "Remove it, or list it in serve.extra_parameters."
        raise ChatError(400, f'unknown parameter "{name}". {advice}', param=name, code="unknown_parameter")
    if not stream:
        body.pop("stream_options", None)
    if type(choices := body.get("n", 1)) is not int or not 1 <= choices <= _MOST_CHOICES:
        raise _refusal("n", f"must be a whole number from 1 to {_MOST_CHOICES}.")
    messages = body.get("messages")
    if not (messages and isinstance(messages, list) and all(map(_has_role, messages))):
        raise _refusal("messages", 'must be a list such as [{"role": "user", "content": "Hello"}].')
    return body | {"messages": list(map(_with_known_role, messages))}


def _with_known_role(message: Json) -> Json:
    """Many chat templates silently leave out a message whose role they do not know, as with `developer`."""
    if (role := message["role"]) not in _ROLES:
        raise _refusal("messages", f'has the unknown role "{role:.40}". Use system, user, assistant or tool.')
    return message | {"role": "system"} if role == "developer" else message


def _question(body: Json, metadata: Json, field: str | None, settings: Settings) -> Question:
    with _reading("messages"):
        prompt = [
            read_message(each | {"content": _as_text(each.get("content"))}) for each in body["messages"]
        ]
    with _reading("metadata"):
        told = {"reference": metadata.get("reference"), "tests": metadata.get("tests"), "field": field}
        details = question_details(told, settings.logs.field, settings.fields)
    asked = {"prompt": prompt, "problem": problem_of(prompt), "tools": body.get("tools") or None}
    with _reading(None):
        return validated(Question, details | asked | {"json_schema": _schema(body)})


@contextmanager
def _reading(param: str | None) -> Generator[None]:
    try:
        yield
    except BadRecordError as error:
        raise ChatError(400, str(error), param=param) from error


def _refusal(param: str, fault: str) -> ChatError:
    return ChatError(400, f'"{param}" {fault}', param=param)


def _flag(values: Json, key: str, *, default: bool) -> bool:
    if not isinstance(value := values.get(key), bool | None):
        raise _refusal(key, "must be true or false.")
    return default if value is None else value


def _name(values: Mapping[str, Any], key: str) -> str | None:
    value = values.get(key)
    if not isinstance(value, str | int | None) or len(str(value)) > _LONGEST_NAME:
        raise _refusal(key, f"must be text of at most {_LONGEST_NAME} characters.")
    return label(value)


def _schema(body: Json) -> Any:
    match body:
        case {"response_format": {"json_schema": {"schema": schema}}}:
            return schema
        case _:
            return None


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
