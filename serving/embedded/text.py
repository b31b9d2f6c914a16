"""Tokens as they come, turned into text that is safe to send."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from transformers.convert_slow_tokenizer import bytes_to_unicode

from ...inference.sampling import Choice
from ..chat_model import Json

_BROKEN = "\N{REPLACEMENT CHARACTER}"
_BYTES = {character: byte for byte, character in bytes_to_unicode().items()}
_LEAST_LOGPROB = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks.


class Vocabulary:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._anchor: list[int] = tokenizer.encode("a", add_special_tokens=False)
        self._spellings: dict[int, tuple[str, bytes]] = {}
        self.special: dict[int, str] = {
            token: added.content for token, added in tokenizer.added_tokens_decoder.items() if added.special
        }

    def decode(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False)

    def logprob_entry(self, choice: Choice) -> Json:
        alternatives = [self._entry(*alternative) for alternative in choice.alternatives]
        return self._entry(choice.token, choice.logprob) | {"top_logprobs": alternatives}

    def _entry(self, token: int, logprob: float) -> Json:
        if token not in self._spellings:
            self._spellings[token] = self._spell(token)
        text, raw = self._spellings[token]
        return {"token": text, "logprob": max(logprob, _LEAST_LOGPROB), "bytes": list(raw)}

    def _spell(self, token: int) -> tuple[str, bytes]:
        # After another token, since SentencePiece drops the space that opens a text.
        text = self.decode([*self._anchor, token])[len(self.decode(self._anchor)) :]
        if _BROKEN in text:  # Part of a character.
            piece: str = self._tokenizer.convert_ids_to_tokens(token)
            if byte := re.fullmatch(r"<0x([0-9A-F]{2})>", piece):
                return text, bytes.fromhex(byte[1])
            if all(character in _BYTES for character in piece):
                return text, bytes(_BYTES[character] for character in piece)
        return text, text.encode()


class Characters:
    """Holds a token back until the character that it begins is whole."""

    def __init__(self, vocabulary: Vocabulary, hidden: Collection[int]) -> None:
        self._vocabulary, self._hidden = vocabulary, hidden
        # A token's text depends on the one before it, so the tokens last given out stay in view.
        self._given: list[int] = []
        self._held: list[int] = []

    @property
    def holding(self) -> bool:
        return bool(self._held)

    def add(self, token: int) -> str:
        if token in self._hidden:
            return ""
        self._held.append(token)
        text = self.rest()
        if not text or text.endswith(_BROKEN):
            return ""
        self._given, self._held = self._held, []
        return text

    def rest(self) -> str:
        decode = self._vocabulary.decode
        return decode(self._given + self._held)[len(decode(self._given)) :]


class StopStrings:
    """Holds text back for as long as it may be the beginning of a stop string."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self._held = ""
        self.found = False

    def add(self, text: str, *, last: bool) -> str:
        text = self._held + text
        if places := [place for stop in self._stops if (place := text.find(stop)) >= 0]:
            self.found = True
            return text[: min(places)]
        doubtful = (
            place for place in range(len(text)) if any(stop.startswith(text[place:]) for stop in self._stops)
        )
        cut = len(text) if last else next(doubtful, len(text))
        self._held = text[cut:]
        return text[:cut]
