"""What every picture of a model is drawn from."""

from dataclasses import dataclass

from algorithms.evaluation.glimpse import Series
from algorithms.matrix import Layout
from algorithms.pipeline import Pipeline
from algorithms.schema import Json


@dataclass(frozen=True)
class Learned:
    pipeline: Pipeline
    parameters: Json
    rows: Series | None
    """Without a target: some training rows in two dimensions, where the features allow it."""

    @property
    def layout(self) -> Layout:
        return self.pipeline.layout
