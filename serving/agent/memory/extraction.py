"""Having the model draw relations from what a user said."""

from ...chat_model import ChatModel
from ..asked import text_of
from ..tally import unless_refused
from .graph import Relation
from .shelf import folded

_USER = "the user"
_INSTRUCTION = (
    'List the facts that the text states, one a line, as: subject | relation | object. Else say "none".'
)
_EXAMPLES = (
    ("I work at Acme, which is in Oslo.", f"{_USER} | works at | Acme\nAcme | is in | Oslo"),
    ("How do I sort a list?", "none"),
)
_MOST_TOKENS, _LONGEST_RELATION = 128, 40


async def relations_in(said: str, model: ChatModel) -> list[Relation]:
    messages = [{"role": "system", "content": _INSTRUCTION}]
    for text, facts in _EXAMPLES:
        messages += [{"role": "user", "content": text}, {"role": "assistant", "content": facts}]
    messages.append({"role": "user", "content": said})
    request = {"messages": messages, "temperature": 0, "max_tokens": _MOST_TOKENS}
    if not (completion := await unless_refused(model, request)):
        return []
    lines = text_of(completion).splitlines()
    if completion["choices"][0].get("finish_reason") == "length":
        lines = lines[:-1]
    rows = ([part.strip() for part in line.rstrip(".").split("|")] for line in lines)
    found = [Relation(*row) for row in rows if len(row) == 3 and all(row)]
    return [relation for relation in found if _is_grounded(relation, folded(said))]


def _is_grounded(found: Relation, said: str) -> bool:
    """Both ends must be in the text, or a model's invention would be remembered."""
    ends = (folded(found.subject), folded(found.object))
    return len(found.relation) <= _LONGEST_RELATION and all(end == _USER or end in said for end in ends)
