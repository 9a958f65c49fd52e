"""What Prometheus and the deploy log said. Everything else is worked out from this."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator

from core.deploy import Deploy
from core.model import Labels, Model, Moment

# NaN means "no data" and is written as null.
Array = Annotated[
    NDArray[np.float64],
    PlainValidator(lambda values: np.asarray(values, dtype=float)),
    PlainSerializer(lambda array: np.where(np.isnan(array), None, array).tolist(), when_used="json"),
]


class Counts(Model):
    """Events over time. Bucket i runs from edges[i] to edges[i + 1], in epoch seconds; widths may differ."""

    edges: Array
    total: Array
    bad: Array


class Breakdown(Model):
    """The same events with a row for each combination of labels."""

    edges: Array
    labels: tuple[Labels, ...]
    total: Array
    bad: Array


class Readings(Model):
    at: Moment
    counts: Counts | None = None  # the whole window: hours long ago, minutes lately
    breakdown: Breakdown | None = None
    deploys: tuple[Deploy, ...] | None = None  # None when there is no deploy history to consult
    problem: str | None = None  # why something could not be read, as a sentence
    partial: bool = False  # older history is still on its way
