"""What a training run leaves beside its adapter. Nothing here imports torch."""

from ..core.records import Record


class StepFigures(Record):
    loss: float
    dpo: float
    nll: float
    margin: float
    learning_rate: float


class TrainingReport(Record):
    pairs: int
    development_pairs: int
    dropped: dict[str, int]
    steps: tuple[StepFigures, ...]
    development_losses: tuple[float, ...]
    """One for each epoch."""
    kept_epoch: int

    @property
    def summary(self) -> str:
        first, last = self.steps[0].loss, self.steps[-1].loss
        chosen = f", keeping epoch {self.kept_epoch}" if self.development_losses else ""
        return f"{self.pairs:,} pairs, loss {first:.2f} to {last:.2f} in {len(self.steps):,} steps{chosen}"
