"""The shop's own check: a slug must follow the house rules."""

import re

from verdigris.core.records import Interaction, Verdict, as_messages


def slug_of(name: str) -> str:
    name = name.lower().replace("&", " and ").replace("%", " percent ").replace("'", "")
    return "-".join(re.findall(r"[a-z0-9]+", name))


def follows_house_rules(interaction: Interaction) -> Verdict | bool:
    name = as_messages(interaction.prompt)[-1]["content"]
    if interaction.response.strip() == slug_of(name):
        return True
    return Verdict(status="contradiction", kind="slug", severity=1, evidence=f"The slug is {slug_of(name)}.")
