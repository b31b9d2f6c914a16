"""Prompts and answers as tokens, exactly as a server would give them to the model."""

import json
from collections.abc import Iterator
from typing import Any

from jinja2 import TemplateError

from ..core.errors import InputError
from ..core.records import Message, Question, Text, as_messages
from .prefix_tree import Tokens, shared_length

_PLAIN_TEMPLATE = "{{ messages | map(attribute='content') | join('\\n\\n') }}"


class ChatFormat:
    def __init__(self, tokenizer: Any, configured_stops: int | list[int] | None) -> None:
        self.tokenizer = tokenizer
        listed = configured_stops if isinstance(configured_stops, list) else [configured_stops]
        self.stops = [
            token for token in dict.fromkeys([tokenizer.eos_token_id, *listed]) if token is not None
        ]
        if not self.stops:
            raise InputError(f"{tokenizer.name_or_path}: no end-of-text token, so no answer could end.")

    def prompt(self, question: Question) -> Tokens:
        return self._encode_from_start(self.prompt_text(question))

    def guarded_prompt(self, question: Question) -> Tokens:
        """As `prompt`, but text that spells a control token stays text, so a user cannot forge a turn."""
        messages = [for_template(message) for message in as_messages(question.prompt)]
        # transformers guards values alone, and templates write the keys of schemas and arguments too.
        keys = "\0".join(_keys([messages, question.tools]))
        for token in self.tokenizer.added_tokens_encoder:
            if token.strip() and token in keys:
                raise InputError(f"a key in the messages or tools spells the token {token}. Rename it.")
        tokens = self._apply_template(
            messages,
            tools=question.tools,
            chat_template=None if self.tokenizer.chat_template else _PLAIN_TEMPLATE,
            add_generation_prompt=True,
            sanitize_control_tokens=True,
            return_dict=False,
            tokenizer_kwargs={"verbose": False},
        )
        return self._with_opening(tuple(tokens))

    def exchange(self, question: Question, answer: Text) -> tuple[Tokens, Tokens]:
        """The prompt's tokens, and the answer's up to and with the token that ends it."""
        prompt_text = self.prompt_text(question)
        if self.tokenizer.chat_template:
            whole_text = self._render(question, as_messages(answer, "assistant"))
        else:
            whole_text = prompt_text + self._plain(answer)
        prompt, whole = self._encode_from_start(prompt_text), self._encode_from_start(whole_text)
        if whole[: len(prompt)] == prompt:
            tokens = whole[len(prompt) :]
        else:
            # A token spans the boundary. The model will be given the prompt alone, so split there.
            tokens = self._encode(whole_text[shared_length(prompt_text, whole_text) :])
        return prompt, self._ending_once(tokens)

    def text(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def _ending_once(self, tokens: Tokens) -> Tokens:
        # Templates put a line break after the stop token. The model never has to write that.
        end = len(tokens)
        while end and tokens[end - 1] not in self.stops and not self.text([tokens[end - 1]]).strip():
            end -= 1
        if not end or tokens[end - 1] not in self.stops:
            return (*tokens, self.stops[0])
        while end > 1 and tokens[end - 2] in self.stops:
            end -= 1
        return tokens[:end]

    def prompt_text(self, question: Question) -> str:
        return self._render(question, []) if self.tokenizer.chat_template else self._plain(question.prompt)

    def _render(self, question: Question, answer: list[Message]) -> str:
        messages = [for_template(message) for message in (*as_messages(question.prompt), *answer)]
        return self._apply_template(
            messages, tools=question.tools, add_generation_prompt=not answer, tokenize=False
        )

    def _apply_template(self, messages: list[Message], **options: Any) -> Any:
        try:
            return self.tokenizer.apply_chat_template(messages, **options)
        except (TemplateError, TypeError, ValueError) as error:
            raise InputError(
                f"the model's chat template refuses {str(messages)[-200:]} ({error})."
            ) from error

    def _plain(self, text: Text) -> str:
        return "\n\n".join(for_template(message)["content"] for message in as_messages(text))

    def _encode(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _encode_from_start(self, text: str) -> Tokens:
        return self._with_opening(self._encode(text))

    def _with_opening(self, tokens: Tokens) -> Tokens:
        if self.tokenizer.chat_template:  # The template has placed the special tokens.
            return tokens
        bos = self.tokenizer.bos_token_id
        wants_bos = self.tokenizer.encode("a")[0] == bos and tokens[:1] != (bos,)
        return (bos, *tokens) if wants_bos else tokens


def for_template(message: Message) -> Message:
    """OpenAI's shape, as chat templates expect it: content is one string and arguments are an object."""
    content = message.get("content") or ""
    if isinstance(content, list):
        if any(part.get("type") != "text" for part in content):
            raise InputError("a message holds an image or other part that is not text. Remove it.")
        content = "\n".join(part["text"] for part in content)
    # Rows from a table carry every column, and templates test for a key rather than for its value.
    shaped = {key: value for key, value in message.items() if value} | {"content": content}
    if shaped.get("role") == "developer":  # OpenAI's newer name, which few models were trained on.
        shaped["role"] = "system"
    if calls := shaped.get("tool_calls"):
        shaped["tool_calls"] = [_with_parsed_arguments(call) for call in calls]
    return shaped


def _with_parsed_arguments(call: Any) -> Any:
    function = call.get("function", {})
    try:
        return call | {"function": function | {"arguments": json.loads(function["arguments"])}}
    except (KeyError, TypeError, ValueError):  # Parsed already, or malformed as the model wrote it.
        return call


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        yield from _keys(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _keys(item)
