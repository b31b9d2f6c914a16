"""Subcommands that judge a model: `evaluate`, `gate` and `export`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from ...core.errors import ExitStatus, InputError
from .cycle import advance
from .options import (
    AsJson,
    Config,
    Overrides,
    Specialist,
    refuse_to_overwrite,
    refuse_without,
    settings_from,
    workspace_from,
)

_STATUSES = {
    "promote": ExitStatus.DONE,
    "reject": ExitStatus.REJECTED,
    "inconclusive": ExitStatus.INCONCLUSIVE,
}


def gate(
    blue: Annotated[
        Path | None, Option(help="BLUE's per-item results. With none, the cycle's phase runs.")
    ] = None,
    green: Annotated[Path | None, Option(help="GREEN's results on the same items.")] = None,
    attempt: Annotated[int | None, Option(ge=1, help="Which try against these items this is.")] = None,
    as_json: AsJson = False,
    field: Specialist = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Compare GREEN with BLUE: promote (exit 0), reject (3) or inconclusive (4)."""
    if blue is None or green is None:
        refuse_without("both --blue and --green", blue=blue, green=green, attempt=attempt)
        advance(workspace_from(config, overrides, field), "gate", as_json=as_json)
        return
    refuse_without("the cycle's phase, which takes no --blue or --green", field=field)
    from ...data.readers.results import read_both_results
    from ...promotion.gate import decide
    from ..display import show_decision

    settings = settings_from(config, overrides)
    results = read_both_results(blue, green, settings.fields)
    decision = decide(*results, settings.gate, settings.fields, attempt or 1)
    print(decision.model_dump_json()) if as_json else show_decision(decision)
    raise Exit(_STATUSES[decision.decision])


def evaluate(
    out: Annotated[Path, Option(help="The per-item results to write, for `gate`.")],
    model: Annotated[str | None, Option(help="A checkpoint, or with --endpoint the served name.")] = None,
    adapter: Annotated[Path | None, Option(help="A PEFT adapter on that checkpoint.")] = None,
    endpoint: Annotated[
        str | None, Option(help="An OpenAI-compatible API, such as http://127.0.0.1:8000/v1.")
    ] = None,
    suite: Annotated[str | None, Option(help="Tasks to judge on, in place of the configured suites.")] = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Have one model, local or behind an endpoint, answer the evaluation items."""
    from ...core.files import staged, write_records
    from ...core.progress import notice
    from ...data.checks.checker import Checker
    from ...data.suites.suites import Suites
    from .. import answering

    if endpoint and (adapter or not model):
        raise InputError("--endpoint takes the served name as --model, and no --adapter.")
    as_given = {"model__base": model, "model__quantize": False} if model else {}
    settings = settings_from(
        config,
        overrides,
        suites=suite and [{"source": suite, "held_out": True, "evaluation": sys.maxsize}],
        **as_given,
    )
    suites = Suites(settings, with_rollout=not suite)
    refuse_to_overwrite(out, config, settings)
    suites.require_evaluation()
    ask = answering.remote_asker(endpoint, settings) if endpoint else answering.local_asker(settings, adapter)
    with staged(out) as draft, Checker(settings.checks, settings.fields) as checker:
        results = answering.evaluate(ask, suites.exam(), checker)
        write_records(draft, results)
    notice(f"Wrote {out}: {answering.accuracy_summary(results)}.")


def export(
    out: Annotated[Path, Option(help="The new folder to write.")],
    kind: Annotated[
        Literal["adapter", "merged", "awq"], Option("--format", help="For vLLM, merged fp16, or merged AWQ.")
    ] = "adapter",
    adapter: Annotated[Path | None, Option(help="An adapter folder, in place of BLUE.")] = None,
    field: Specialist = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Export BLUE with a model card. A merged model must pass the gate again."""
    from ..display import show_decision, stdout
    from ..export import ExportRefusedError, export

    try:
        decision = export(workspace_from(config, overrides, field), kind, out, adapter)
    except ExportRefusedError as refusal:
        stdout.print("GREEN is the export, and BLUE is the version that the adapter had to beat.")
        show_decision(refusal.decision)
        stdout.print("Nothing was exported. --format adapter keeps the weights exactly.", style="bold")
        raise Exit(_STATUSES[refusal.decision.decision]) from None
    if decision and kind != "adapter":
        show_decision(decision)
    stdout.print(f"Wrote {out}")
