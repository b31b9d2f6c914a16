"""A request's messages and tools as tokens, or the reason why the model cannot be given them."""

from ...core.errors import InputError
from ...core.records import Question
from ...inference.chat import ChatFormat
from ...inference.prefix_tree import Tokens
from ..chat_model import ChatError, Json, as_reasoning, reasoning_in
from .request import Parameters, refusal


class Prompts:
    def __init__(self, chat: ChatFormat, context: int, context_name: str) -> None:
        self._chat, self._context, self._context_name = chat, context, context_name
        # No longer text can fit, so it is refused before the tokenizer spends time and memory on it.
        self._most_characters = context * max(map(len, chat.tokenizer.get_vocab()))

    def encode(self, body: Json, request: Parameters) -> tuple[Tokens, str]:
        """The prompt's tokens and its text."""
        # The caller's own objects: templates write out their keys in order, as they do in training.
        messages = [each | as_reasoning(reasoning_in(each)) for each in body["messages"]]
        question = Question(prompt=messages, tools=body["tools"] if request.offers_tools else None)
        try:
            text = self._chat.prompt_text(question)
            if len(text) > self._most_characters:
                raise self._too_long(f"{len(text):,} characters")
            self._require_tools_shown(question, messages, text)
            tokens = self._chat.prompt(question)
        except InputError as error:
            raise refusal("messages", str(error)) from error
        except RecursionError as error:
            raise ChatError(400, "messages or tools: nested too deeply. Flatten them.") from error
        if len(tokens) >= self._context:
            raise self._too_long(f"{len(tokens):,} tokens")
        if not tokens:
            raise refusal("messages", "the prompt is empty. Give it some text.")
        return tokens, text

    def _require_tools_shown(self, question: Question, messages: list[Json], text: str) -> None:
        if question.tools and self._chat.prompt_text(Question(prompt=messages)) == text:
            raise refusal("tools", "this model's chat template has no place for tools. Leave them out.")
        if any(message.get("tool_calls") for message in messages):
            bare = [message | {"tool_calls": None} for message in messages]
            try:
                unseen = self._chat.prompt_text(Question(prompt=bare, tools=question.tools)) == text
            except InputError:  # A template that misses the calls does read them.
                return
            if unseen:
                raise InputError("this model's chat template has no place for tool_calls. Leave them out.")

    def _too_long(self, size: str) -> ChatError:
        room = f"{self._context_name} of {self._context:,} tokens"
        cause = f"a prompt of {size} leaves no room for an answer in {room}. Shorten it."
        return refusal("messages", cause, "context_length_exceeded")
