"""The README that travels with an export: what it is, where it came from and how it was judged."""

from pathlib import Path
from typing import Any, Literal

import yaml

from ..core.decisions import Estimate, GateDecision
from ..core.records import ModelVersion
from ..inference.adapter_files import Lineage

ExportFormat = Literal["adapter", "merged", "awq"]

_KINDS = {"adapter": "A LoRA adapter for", "merged": "An fp16 merge of", "awq": "A 4-bit AWQ merge of"}
VLLM_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


def model_card(
    kind: ExportFormat,
    version: ModelVersion,
    config: dict[str, Any],
    lineage: Lineage,
    decision: GateDecision | None,
) -> str:
    """`config` is the adapter's own. Its rank and alpha are BLUE's where it went on from BLUE."""
    name = version.name if kind == "adapter" else f"{version.name}-{kind}"
    header = {"library_name": "peft" if kind == "adapter" else "transformers", "tags": ["dpo", "verdigris"]}
    if not Path(lineage.base).is_absolute():  # The hub refuses a card whose base is a local folder.
        header["base_model"] = lineage.base
    facts = {
        "Base": lineage.base,
        "Base hash": lineage.base_hash,
        "Adapter hash": version.adapter_hash,
        "Reference adapter (BLUE)": lineage.reference_adapter_hash or "none",
        "Pairs": lineage.pairs,
        "Pairs digest": lineage.pairs_digest,
        "Seed": lineage.seed,
        **lineage.settings.model_dump(exclude=lineage.settings.HOW_IT_RUNS),
    } | {"rank": config["r"], "alpha": config["lora_alpha"]}
    lines = [
        f"---\n{yaml.safe_dump(header)}---\n\n# {name}\n",
        f"{_KINDS[kind]} `{lineage.base}`, trained by Verdigris. The base's licence applies.\n",
        _how_to_serve(kind, name, config),
        "\n## Lineage\n\n| | |\n| --- | --- |",
        *(f"| {label} | `{value}` |" for label, value in facts.items()),
        "\n## Gate\n",
        *(_gate_lines(decision) if decision else ["No decision is on record for it."]),
    ]
    return "\n".join(lines) + "\n"


def _how_to_serve(kind: ExportFormat, name: str, config: dict[str, Any]) -> str:
    if kind != "adapter":
        return f"```\nvllm serve FOLDER --served-model-name {name}\n```"
    # vLLM reads one rank and one alpha, and would give other layers the wrong scale without a word.
    if config["r"] > VLLM_RANKS[-1] or config.get("rank_pattern") or config.get("alpha_pattern"):
        return "vLLM cannot serve an adapter of these ranks or scales. Export it with `--format merged`."
    most = next(allowed for allowed in VLLM_RANKS if allowed >= config["r"])
    return f"```\nvllm serve BASE --enable-lora --max-lora-rank {most} --lora-modules {name}=FOLDER\n```"


def _gate_lines(decision: GateDecision) -> list[str]:
    return [
        f"These weights against the BLUE of their day: **{decision.decision}**.\n",
        *(f"- {reason}" for reason in decision.reasons),
        "\n| | Items | BLUE | This model | Difference |\n| --- | --- | --- | --- | --- |",
        *(
            f"| {row.name} | {row.items} | {_cell(row.blue)} | {_cell(row.green)} | {_cell(row.difference)} |"
            for row in decision.comparisons
        ),
    ]


def _cell(estimate: Estimate) -> str:
    return f"{estimate.value:.3f} [{estimate.interval.low:.3f}, {estimate.interval.high:.3f}]"
