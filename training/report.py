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
