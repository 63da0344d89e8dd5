"""What a fit found out about its data. None of it enters a prediction."""

from dataclasses import dataclass

from fewpoint.checks import Span


@dataclass(frozen=True)
class Effect:
    """What a further input, such as temperature, does to the reading."""

    name: str
    span: Span
    change: float  # of the reading from the lowest condition to the highest, on average
    largest_change: float
    change_in_input: float
    matters: bool
    levels: int = 0  # how many were measured, counted up to about twenty
    # For each unit of the condition, from its lowest to its highest, as shares of the span.
    zero_coefficient: float = 0.0
    span_coefficient: float = 0.0
    unit: str = ""  # of the condition, if its column stated one


@dataclass(frozen=True)
class Diagnostics:
    """Rows are numbered from 0."""

    rows: int
    residual_std: float  # what the fitted rows scatter by, lack of fit included
    residual_dof: float
    finding: str = ""
    misfit: bool = False  # whether the data show that the model misses something
    wild: tuple[int, ...] = ()  # outliers that are far likelier mistakes than real shape
    wild_kept: bool = False  # plain least squares fits them all the same
    suspects: tuple[int, ...] = ()  # outliers that may be either, so that the band holds both
    excluded: tuple[int, ...] = ()  # by the user
    clipped: int = 0  # how many readings are at a rail
    autocorrelation_time: float = 1.0  # rows per independent row
    effects: tuple[Effect, ...] = ()
    alpha: tuple[float, ...] | None = None  # ARD's prior precisions; infinite where pruned
    uses_prior: bool = False
    typicality: float = 1.0  # the chance that a usual unit strays further from the prior
    odd: bool = False  # whether the readings contradict a product prior
    weights: str = ""  # such as "1/x^2"
    wrap: float = 0.0  # the size of a jump that looks like a wrap, where no period was given

    @property
    def left_out(self) -> tuple[int, ...]:
        """The rows that play no part in the curve."""
        return tuple(sorted({*self.excluded, *(() if self.wild_kept else self.wild)}))
