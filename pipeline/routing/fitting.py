"""Fitting a workspace's router: on request, and again when a call that it learnt from is deleted."""

from ...core.errors import InputError
from ...core.traffic import stored_ids
from ...serving.controls import operator
from ...serving.routing.learnt import drop_router, save_router, stored_router
from ..workspace import Workspace


def fit_and_save(workspace: Workspace) -> str:
    """Returns a line on how it went."""
    from .classifier import fit_router
    from .examples import examples_of

    settings = workspace.settings
    fitted = fit_router(examples_of(workspace), settings.routing.fields, settings.checks.embedding_model)
    save_router(workspace.store, fitted.model)
    counts = ", ".join(f"{count:,} of {field}" for field, count in fitted.examples.items())
    workspace.store.note("router", f"Fitted on {counts}.", operator())
    return (
        f"The router is fitted on questions: {counts}. "
        f"On held-out ones, {fitted.accuracy:.1%} are right and the Brier score is {fitted.brier:.3f}."
    )


def refit_without_deleted(workspace: Workspace) -> str | None:
    """Returns a line for the operator, or None if it learnt from no call that is gone."""
    if (router := stored_router(workspace.store)) is None:
        return None
    with workspace.store.engine.connect() as connection:
        if router.calls is not None and stored_ids(connection, router.calls) == set(router.calls):
            return None
    try:
        return fit_and_save(workspace)
    except InputError as error:
        drop_router(workspace.store)
        return (
            f"The router had learnt from deleted calls, and is deleted too. {error} Then run `routing fit`."
        )
