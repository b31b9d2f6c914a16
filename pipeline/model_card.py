"""The README that travels with an export: what it is, where it came from and how it was judged."""

from typing import Literal

import yaml

from ..core.decisions import Estimate, GateDecision
from ..inference.adapter_files import Lineage

ExportFormat = Literal["adapter", "merged", "awq"]

_KINDS = {"adapter": "A LoRA adapter for", "merged": "An fp16 merge of", "awq": "A 4-bit AWQ merge of"}
_VLLM_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


def model_card(
    kind: ExportFormat,
    name: str,
    adapter_hash: str,
    rank: int,
    lineage: Lineage,
    decision: GateDecision | None,
) -> str:
    header = {"library_name": "peft" if kind == "adapter" else "transformers", "tags": ["dpo", "verdigris"]}
    if lineage.base.count("/") == 1:  # The hub refuses a card whose base is a local folder.
        header["base_model"] = lineage.base
    serve = f"vllm serve FOLDER --served-model-name {name}"
    if kind == "adapter":
        most = next((allowed for allowed in _VLLM_RANKS if allowed >= rank), rank)
        serve = f"vllm serve BASE --enable-lora --max-lora-rank {most} --lora-modules {name}=FOLDER"
    facts = {
        "Base": lineage.base,
        "Base hash": lineage.base_hash,
        "Adapter hash": adapter_hash,
        "Reference adapter (BLUE)": lineage.reference_adapter_hash or "none",
        "Pairs": lineage.pairs,
        "Pairs digest": lineage.pairs_digest,
        "Seed": lineage.seed,
        **lineage.settings.model_dump(exclude=lineage.settings.HOW_IT_RUNS) | {"rank": rank},
    }
    lines = [
        f"---\n{yaml.safe_dump(header)}---\n\n# {name}\n",
        f"{_KINDS[kind]} `{lineage.base}`, trained by Verdigris. The base's licence applies.\n",
        f"```\n{serve}\n```\n\n## Lineage\n\n| | |\n| --- | --- |",
        *(f"| {label} | `{value}` |" for label, value in facts.items()),
        "\n## Gate\n",
    ]
    return (
        "\n".join(lines + (_gate_lines(decision) if decision else ["No decision is on record for it."]))
        + "\n"
    )


def _gate_lines(decision: GateDecision) -> list[str]:
    return [
        f"These weights against the BLUE that they were trained from: **{decision.decision}**.\n",
        *(f"- {reason}" for reason in decision.reasons),
        "\n| | Items | BLUE | This model | Difference |\n| --- | --- | --- | --- | --- |",
        *(
            f"| {row.name} | {row.items} | {_cell(row.blue)} | {_cell(row.green)} | {_cell(row.difference)} |"
            for row in decision.comparisons
        ),
    ]


def _cell(estimate: Estimate) -> str:
    return f"{estimate.value:.3f} [{estimate.interval.low:.3f}, {estimate.interval.high:.3f}]"
