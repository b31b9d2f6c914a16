"""Prompts and answers as tokens, the same in training, evaluation and serving.

Users' text stays text: where it spells a control token, it can neither forge a turn nor end an answer.
"""

import json
import re
import sys
from collections.abc import Iterable
from typing import Any

from jinja2 import TemplateError
from transformers.utils.chat_template_utils import encode_marked_chat, mark_control_tokens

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
        tokenizer.model_max_length = sys.maxsize  # It would warn of long text, which its users cut or refuse.
        added = tokenizer.added_tokens_decoder
        self._added = _any_of(token.content for token in added.values() if token.content.strip())
        self._special = _any_of(token.content for token in added.values() if token.special)
        spelt_stop = _any_of(added[token].content for token in self.stops if token in added)
        self._final_stop = re.compile(rf"(?:{spelt_stop.pattern})\s*\Z")

    def prompt(self, question: Question) -> Tokens:
        tokens = self._apply_template(question, [], tokenize=True)
        if self.tokenizer.chat_template:  # The template has placed the special tokens.
            return tuple(tokens)
        bos = self.tokenizer.bos_token_id
        return (bos, *tokens) if self.tokenizer.encode("a")[0] == bos else tuple(tokens)

    def prompt_text(self, question: Question) -> str:
        return self._apply_template(question, [], tokenize=False)

    def answer(self, question: Question, answer: Text) -> Tokens:
        """What the model writes after `prompt`, up to and with the token that ends it.

        Added tokens that are not special, such as `<think>`, stay tokens: `text` spells them out.
        """
        turns = [for_template(turn) for turn in as_messages(answer, "assistant")]
        for turn in turns:  # Many datasets close each answer with the stop token.
            turn["content"] = self._final_stop.sub("", turn["content"])
        marked = mark_control_tokens(_with_marked_keys(turns, self._special), self._special)
        prompt_text = self.prompt_text(question)
        if self.tokenizer.chat_template:
            whole_text = self._apply_template(question, marked, tokenize=False)
        else:
            whole_text = prompt_text + "\n\n".join(turn["content"] for turn in marked)
        encode = self._encode if marked == turns else self._encode_marked
        prompt, whole = encode(prompt_text), encode(whole_text)
        if whole[: len(prompt)] == prompt:
            return self._ending_once(whole[len(prompt) :])
        # A token spans the boundary. The model will be given the prompt alone, so split there.
        return self._ending_once(encode(whole_text[shared_length(prompt_text, whole_text) :]))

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

    def _apply_template(self, question: Question, answer: list[Message], *, tokenize: bool) -> Any:
        given = [[for_template(message) for message in as_messages(question.prompt)], question.tools]
        messages, tools = keyed = _with_marked_keys(given, self._added)
        try:
            return self.tokenizer.apply_chat_template(
                [*messages, *answer],
                tools=tools,
                chat_template=None if self.tokenizer.chat_template else _PLAIN_TEMPLATE,
                add_generation_prompt=not answer,
                tokenize=tokenize,
                # Only where needed: it lists the added tokens at each call, and some models have thousands.
                sanitize_control_tokens=tokenize and mark_control_tokens(keyed, self._added) != given,
                return_dict=False,
            )
        except (TemplateError, TypeError, ValueError) as error:
            shown = str([*messages, *answer])[-200:]
            raise InputError(f"the model's chat template refuses {shown} ({error}).") from error

    def _encode(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False))

    def _encode_marked(self, marked: str) -> Tokens:
        try:
            return tuple(encode_marked_chat(self.tokenizer, marked))
        except ValueError as error:
            raise InputError(f"the tokenizer cannot keep this text as text ({error}).") from error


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


def _any_of(tokens: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)")


def _with_marked_keys(value: Any, tokens: re.Pattern[str]) -> Any:
    """transformers marks values alone, and templates write the keys of schemas and arguments too."""
    if isinstance(value, dict):
        return {
            mark_control_tokens(key, tokens): _with_marked_keys(item, tokens) for key, item in value.items()
        }
    return [_with_marked_keys(item, tokens) for item in value] if isinstance(value, list) else value
