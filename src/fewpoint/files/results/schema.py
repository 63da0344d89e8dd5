"""Version 2 of the stored calibration and prior, as msgspec checks them on loading.

JSON has no infinity, so null stands for it wherever one can occur.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from fewpoint.loop.steps import Outcome

VERSION = 2
CALIBRATION, PRIOR = "fewpoint-calibration", "fewpoint-prior"
AXES = "fewpoint-axes"

Std = Annotated[float, Meta(ge=0)]
Count = Annotated[int, Meta(ge=0)]
Numbers = list[float]
Pair = tuple[float, float]


class Part(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Input(Part):
    name: str
    unit: str
    range: Pair
    log: bool
    shift: Std = 0.0
    period: Pair | None = None  # its length, and where the turn starts


class Reading(Part):
    name: str
    unit: str
    period: Pair | None = None


class Condition(Part):
    name: str
    range: Pair
    rates: tuple[float, ...]
    mix: list[Numbers]
    typical: Numbers


class Surface(Part):
    basis: dict[str, Any]
    shapes: list[Numbers]
    conditions: Annotated[list[Condition], Meta(min_length=1)]
    runs_on: bool = False


class Profile(Part):
    inputs: Annotated[Numbers, Meta(min_length=1)]
    stds: list[Std]


class Detail(Part):
    inputs: Annotated[Numbers, Meta(min_length=2)]
    values: Numbers
    stds: list[Std]


class Formula(Part):
    recipe: dict[str, Any] | None  # None for a Python function
    function: str = ""
    conditions: dict[str, tuple[float, float, float]] = {}  # lowest, highest and typical


class Model(Part):
    name: str
    basis: dict[str, Any] | None = None
    formula: Formula | None = None
    exponential: Literal[-1, 0, 1] = 0  # the reading's sign, if the rest describes its log
    surface: Surface | None = None
    lower_rail: float | None = None
    upper_rail: float | None = None
    detail: Detail | None = None


class Posterior(Part):
    mean: Numbers
    # Little-endian doubles, row by row. As text they would take most of a fleet's time.
    covariance_root: bytes


class Errors(Part):
    noise: Profile
    noise_std: Std
    dof: Annotated[float, Meta(gt=0)] | None
    rounding: Profile
    visit: Profile
    lack_of_fit: Profile
    conditions: dict[str, Profile]
    reference_std: Std
    check_scores: list[Std]


class Effect(Part):
    name: str
    range: Pair
    change: float
    largest_change: float
    change_in_input: float
    matters: bool
    levels: Count = 0
    zero_coefficient: float = 0.0
    span_coefficient: float = 0.0
    unit: str = ""


class Diagnostics(Part):
    rows: Count
    residual_std: Std
    residual_dof: Std
    finding: str
    misfit: bool
    wild: tuple[Count, ...]
    wild_kept: bool
    suspects: tuple[Count, ...]
    excluded: tuple[Count, ...]
    clipped: Count
    autocorrelation_time: float
    effects: list[Effect]
    alpha: list[Std | None] | None
    uses_prior: bool
    typicality: float
    odd: bool
    weights: str = ""
    wrap: Std = 0.0


class Table(Part):
    x: Numbers
    y: Numbers
    y_std: Numbers | None
    x_std: Numbers | None
    conditions: dict[str, Numbers]


class LeftOut(Part):
    number: int
    reason: str
    x: float | None
    y: float | None
    far_check: bool = False


class Measurements(Part):
    fitted: Table
    numbers: Numbers
    source: str
    left_out: list[LeftOut]
    checks: Table
    kept: tuple[Count, ...] = ()


class Iteration(Part):
    number: int
    measurements: int
    mean_std: float | None
    max_std: float | None
    p95_std: float | None
    noise_std: float | None
    precision: float | None
    goal: float | None
    goal_met: bool
    first_pick: float | None
    revision: int


class Run(Part):
    history: list[Iteration]
    goal: str
    goal_is_floor: bool
    outcome: Outcome | None
    verdict: str
    measured: tuple[str, ...]
    amendments: tuple[str, ...] = ()


class Calibration(Part):
    format: Literal["fewpoint-calibration"]
    version: int
    input: Input
    reading: Reading
    model: Model
    posterior: Posterior
    errors: Errors
    diagnostics: Diagnostics
    measurements: Measurements
    run: Run


class Prior(Part):
    format: Literal["fewpoint-prior"]
    version: int
    inputs: Annotated[Numbers, Meta(min_length=4)]
    mean: Numbers
    modes: list[Numbers]
    unseen: list[Std]
    noise: list[Annotated[float, Meta(gt=0)]]
    noise_dof: Annotated[float, Meta(gt=0)]
    units: Annotated[int, Meta(ge=2)]
    terms: float
    log: bool
    measured_in: tuple[str, str] = ("", "")
    shift: Std = 0.0
    conditions: tuple[tuple[str, float, float], ...] = ()
