"""The configured stack of strategies, and the work that it needs off the request path."""

from typing import Self

from ...core.records import ModelVersion
from ...core.settings.root import Settings
from ...core.store import Store
from ..chat_model import ChatModel
from .checks import Checks
from .shelves import Shelves
from .strategy import Bare


class Agent:
    """One to a process. All that it learns is in the store, so several processes share it."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings.agent, store
        self.checks = Checks(settings)
        self.shelves = Shelves(store, settings.checks.embedding_model)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.checks.close()

    def wrap(self, model: ChatModel, senior: ChatModel | None = None) -> ChatModel:
        """Built from the inside out. `senior` answers what reflection escalates."""
        stack: ChatModel = Bare(model)
        return stack

    def tick(self) -> bool:
        """Learn from the stored traffic. It blocks, and asks no model. Whether more is waiting."""
        return self.shelves.embed_again()

    async def review(self, model: ChatModel, version: ModelVersion) -> bool:
        """The background work that asks a BLUE: `model` is `version`, not wrapped. Whether more is waiting."""
        return False
