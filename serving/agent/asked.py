"""Who asks what. It travels in the request, and strategies read it whatever others add to the prompt."""

from typing import Any

from pydantic import ValidationError, field_validator

from ...core.fields import field_name
from ...core.records import Interaction, Message, Question
from ...data.checks.markdown import message_text, question_text
from ..chat_model import ChatError, Json

KEY = "verdigris_agent"
"""The one extra key, of a request on its way in and of a completion on its way out."""
_OURS = ("field", "session", "reference", "tests", "identity", "persona")


class Asked(Question):
    """`prompt` is the caller's own, with no notes."""

    user: str | None = None
    """None is anonymous: such callers have nothing of their own, since they cannot be told apart."""
    session: str | None = None
    identity: str | None = None
    persona: str | None = None

    @field_validator("tests", mode="before")
    @classmethod
    def _one_or_more(cls, tests: Any) -> Any:
        """OpenAI's clients allow only text in `metadata`."""
        return (tests,) if isinstance(tests, str) else tests

    @field_validator("field")
    @classmethod
    def _usual_spelling(cls, field: str) -> str:
        return field_name(field)

    @property
    def question(self) -> str:
        return question_text(self.prompt)

    def answered(self, completion: Json, id: str = "answer") -> Interaction:
        """With the completion's first choice."""
        choice = completion["choices"][0]
        return Interaction(
            **self.question_fields(),
            id=id,
            session=self.session,
            response=text_of(completion),
            tool_calls=choice["message"].get("tool_calls"),
            finish_reason="length" if choice.get("finish_reason") == "length" else "stop",
        )


def asked_in(request: Json) -> Asked:
    if isinstance(pinned := request.get(KEY), Asked):  # No JSON from a client can be one.
        return pinned
    metadata = _object(request.get("metadata"))
    given = {name: metadata[name] for name in _OURS if metadata.get(name) not in (None, "")}
    if not isinstance(request.get("messages"), list) or not request["messages"]:
        raise ChatError(400, "messages: expected a list of one or more messages.")
    try:
        return Asked(
            **given,
            prompt=request["messages"],
            tools=request.get("tools") or None,
            json_schema=_object(_object(request.get("response_format")).get("json_schema")).get("schema"),
            user=request.get("safety_identifier") or request.get("user") or None,
        )
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        place = {"prompt": "messages", "json_schema": "response_format"}.get(name, name)
        raise ChatError(400, f"{'metadata.' * (name in _OURS)}{place}: {first['msg']}.") from error


def with_messages(request: Json, messages: list[Message]) -> Json:
    """The only way to change a prompt, since it keeps what was first asked."""
    return request | {"messages": messages, KEY: asked_in(request)}


def for_the_model(request: Json) -> Json:
    """Without the reference, the tests and all else that only this layer may read."""
    others = {name: value for name, value in _object(request.get("metadata")).items() if name not in _OURS}
    bare = {name: value for name, value in request.items() if name not in (KEY, "metadata")}
    return bare | {"metadata": others} if others else bare


def text_of(completion: Json) -> str:
    return message_text(completion["choices"][0]["message"])


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
