"""A question that every specialist got wrong is a gap, and collection favours the problems nearest to it."""

from collections.abc import Sequence

from sqlalchemy import select

from ...core.tables.routing import contestants
from ...core.traffic import Traffic
from ...data.suites.suites import Offer
from ..phases.phase import Cycle

_MOST_GAPS = 200
_PROBLEMS_FOR_A_GAP = 4
_LEAST_SIMILARITY = 0.4


def near_gaps(cycle: Cycle, offers: Sequence[Offer]) -> list[Offer]:
    """Every gap's nearest problem first, the latest gap's before the others', and then their next nearest."""
    if not (offers and (gaps := _open_gaps(cycle))):
        return []
    from ...inference.embedding import load_embedder
    from ...serving.routing.router import routed_text

    embed = load_embedder(cycle.workspace.settings.checks.embedding_model).embed
    asked = [
        routed_text(gap.interaction.prompt) for id in gaps if (gap := Traffic(cycle.workspace.store).get(id))
    ]
    if not asked:
        return []
    likeness = embed(asked) @ embed([routed_text(offer.tasks[0].prompt) for offer in offers]).T
    nearest: list[list[int]] = (-likeness).argsort(axis=1, kind="stable")[:, :_PROBLEMS_FOR_A_GAP].T.tolist()
    places = (n for turn in nearest for gap, n in enumerate(turn) if likeness[gap, n] >= _LEAST_SIMILARITY)
    return [offers[n] for n in dict.fromkeys(places)]


def _open_gaps(cycle: Cycle) -> list[str]:
    """Found before this cycle began, so that a resumed one agrees. A promotion closes those before it."""
    store, rows = cycle.workspace.store, contestants.c
    began = {each.number: each.time for each in store.cycles()}
    since = max((began[each.cycle] for each in store.standing() if each.cycle < cycle.number), default=0)
    query = select(rows.interaction).where(
        rows.verdict == "all_wrong", rows.time.between(since, began[cycle.number])
    )
    own = query if store.field == "general" else query.where(rows.field == store.field)
    latest = store.rows(own.order_by(rows.number.desc()).limit(_MOST_GAPS))
    return list(dict.fromkeys(row["interaction"] for row in latest))
