"""Following whose answers passed and failed, and giving each identity what it has learnt."""

import asyncio
from collections.abc import Sequence
from random import Random

from sqlalchemy import insert, select, update

from ....core.fields import policy_for
from ....core.live import Logged
from ....core.records import Verdict
from ....core.settings.root import Settings
from ....core.store import Store
from ....core.tables.agent import outcomes
from ....core.tables.live import interactions
from ....core.traffic import Traffic, stored_ids
from ...chat_model import ChatModel, Json
from ..asked import asked_in, with_messages
from ..checks import Checks
from ..following import Follower
from ..notes import with_text
from ..sameness import topic_of
from ..strategy import Preparing
from ..tally import Tally
from .minds import EVERYONE, Editor, Holder, Mind, Minds
from .review import Reviewer, own_notes
from .traits import Temperament, Traits

_AT_ONCE = 256
_REVIEWED_AT_ONCE = 8


def holder_of(persona: str | None, identity: str | None) -> Holder:
    return Holder(persona or ("default" if identity else ""), identity or "")


class Learning:
    def __init__(self, settings: Settings, store: Store, checks: Checks) -> None:
        self._settings, self._checks, self.minds = settings, checks, Minds(store)
        self._follower, self._traffic = Follower(store, "learning"), Traffic(store)
        self.reviewer = Reviewer(settings, self.minds, checks, Random())
        self.is_on = settings.agent.learning.enabled or settings.agent.traits.enabled
        for field in settings.agent.traits.bounds:
            policy_for(field, settings.fields)

    def notes_for(self, holder: Holder, field: str) -> list[str]:
        """Nothing of everyone's: that would change the shared prompt, so it has to pass the gate first."""
        notes: list[str] = []
        if self._settings.agent.learning.enabled:
            notes += self.minds.of(Holder(holder.persona)).advice
        if holder.identity:
            mind = self.minds.of(holder)
            proven = mind.model_copy(update={"lessons": tuple(filter(mind.serves, mind.lessons))})
            notes += own_notes(proven, field, self._settings)
        return list(dict.fromkeys(notes))

    def attribute(self, calls: Sequence[tuple[str, Holder]]) -> None:
        """Say whose work these interactions are, before or after they are stored. It is safe to repeat."""
        with self.minds.editing() as editor:
            for id, holder in calls:
                _attribute(editor, id, holder)

    def tick(self) -> bool:
        """Whether more calls are waiting."""
        behind = self._follower.follow(self._read)
        unread = select(outcomes.c.interaction).where(outcomes.c.status.is_(None))
        late = self.minds.store.rows(
            select(interactions.c.id).where(interactions.c.id.in_(unread)).limit(_AT_ONCE)
        )
        if late:
            self._read(list(self._traffic.read(interactions.c.id.in_([row["id"] for row in late]))))
        return behind or len(late) == _AT_ONCE

    async def review(self, model: ChatModel) -> bool:
        """Whether more may be waiting."""
        due = await asyncio.to_thread(self.minds.visit, _REVIEWED_AT_ONCE)
        worked = [await self.reviewer.review(holder, model) for holder in due if holder != EVERYONE]
        return any(worked)

    def _read(self, calls: list[Logged]) -> None:
        shared = self._settings.agent.traits.enabled
        listed = outcomes.c.interaction.in_([call.interaction.id for call in calls])
        owned = {row["interaction"] for row in self.minds.store.rows(select(outcomes).where(listed))}
        judged = {
            id: (call, call.verdict or self._checks.verdict(call.interaction))
            for call in calls
            if (id := call.served.interaction.id) in owned or (shared and not call.served.copy_of)
        }
        if not judged:
            return
        with self.minds.editing() as editor:
            # Some may have been forgotten since they were read.
            for id in filter(stored_ids(editor.connection, judged).__contains__, judged):
                if shared:
                    _attribute(editor, id, EVERYONE)
                self._judge(editor, *judged[id])

    def _judge(self, editor: Editor, call: Logged, checked: Verdict) -> None:
        interaction, verdict = call.interaction, call.with_truth(checked)
        temperament = Temperament(interaction.field, self._settings)
        mine = outcomes.c.interaction == interaction.id
        for row in editor.connection.execute(select(outcomes).where(mine)).all():
            news = verdict.status not in ("unknown", row.status)
            if news and self._settings.agent.traits.enabled and (mind := editor.find(row.holder)):
                _move_traits(editor, mind, temperament, verdict, interaction.id)
        found = {
            "status": verdict.status,
            "kind": verdict.kind,
            "field": temperament.field,
            "problem": topic_of(interaction).key[:12],
            "testable": checked.status != "unknown" and not (interaction.tools or call.served.has_media),
        }
        editor.connection.execute(update(outcomes).where(mine).values(found))


def _attribute(editor: Editor, id: str, holder: Holder) -> None:
    if not editor.connection.scalar(select(outcomes.c.number).filter_by(interaction=id, holder=holder.key)):
        editor.get(holder)
        persona = Holder(holder.persona).key if holder.persona else None
        editor.connection.execute(insert(outcomes).values(interaction=id, holder=holder.key, persona=persona))


def _move_traits(editor: Editor, mind: Mind, temperament: Temperament, verdict: Verdict, id: str) -> None:
    if mind.holder.identity or mind.holder == EVERYONE:
        field = temperament.field
        traits, moves = temperament.after(mind.traits.get(field, Traits()), verdict)
        editor.set(mind.holder, traits=mind.traits | {field: traits})
        for trait, before, after, cause in moves:
            what = f"{trait} in {field} went from {before:.3f} to {after:.3f}"
            editor.log(mind.holder, what, f"{cause}, at {id}", id)


class Advising(Preparing):
    def __init__(self, inner: ChatModel, learning: Learning) -> None:
        super().__init__(inner)
        self._learning = learning

    async def prepare(self, request: Json, tally: Tally) -> Json:
        asked = asked_in(request)
        if (holder := holder_of(asked.persona, asked.identity)) == EVERYONE:
            return request
        if not (notes := await asyncio.to_thread(self._learning.notes_for, holder, asked.field)):
            return request
        tally.note(notes={"learning": len(notes)})
        return with_messages(request, with_text(request["messages"], "\n".join(notes), "system"))
