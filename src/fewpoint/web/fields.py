"""The fields of every form, in the user's terms."""

from dataclasses import dataclass, fields, replace

from fewpoint.models.formulas.named import FORMULAS
from fewpoint.models.presets import PRESETS
from fewpoint.report.details import PRINTED, Details


@dataclass(frozen=True)
class Field:
    """`kind` says how it is drawn and read. `called` matches the library's words for it."""

    name: str
    label: str
    kind: str = "text"
    hint: str = ""
    called: str = ""
    options: tuple[tuple[str, str], ...] = ()
    required: bool = False

    @property
    def option(self) -> str:
        """The command line's name for it. A prefix tells apart the fields that share one."""
        return self.name.rpartition("-")[2]


Folds = dict[str, tuple[Field, ...]]


def unfolded(plain: tuple[Field, ...], folds: Folds) -> tuple[Field, ...]:
    return (*plain, *(field for fold in folds.values() for field in fold))


def _choice(name: str, label: str, options: dict[str, str], called: str = "") -> Field:
    return Field(name, label, "choice", called=called, options=tuple(options.items()))


def _side(name: str, of: str) -> Field:
    options = {"": "as typed", "input": "input unit", "reading": "reading unit"}
    return _choice(name, f"Unit of the {of}", options)


def _prefixed(prefix: str, *offered: Field) -> tuple[Field, ...]:
    return tuple(replace(field, name=prefix + field.name) for field in offered)


_MODELS = {"": "default", "poly:1": "straight line"}
_MODELS |= {f"poly:{n}": f"polynomial of degree {n}" for n in range(2, 6)}
_MODELS |= {name: formula.title for name, formula in FORMULAS.items()}
_MODELS |= {name: f"preset: {name}" for name in PRESETS}
_WEIGHTS = {"": "none"} | {name: name for name in ("1/x", "1/x^2", "1/y", "1/y^2")}
_YES_OR_NO = {"": "automatic", "yes": "yes", "no": "no"}

NAME = Field("name", "Name of the run", hint="e.g. probe-17", called="another name", required=True)
TITLE = Field("title", "Name", required=True)
X_UNIT, Y_UNIT = Field("x_unit", "Input unit"), Field("y_unit", "Reading unit")
MODEL = (
    _choice("model", "Model", _MODELS, r"\bmodel\b|poly:\d|Steinhart|Callendar|\bBeta\b"),
    Field("formula", "Or a formula", hint="e.g. a*exp(b*x)", called=r"formula"),
)
GOAL = (
    Field("goal", "Goal", hint="e.g. +-0.1", called="^The goal", required=True),
    _side("goal_side", "goal"),
)
SENSOR = (
    Field("x_name", "What you set", hint="input"),
    X_UNIT,
    Field("y_name", "What you read", hint="reading"),
    Y_UNIT,
    Field("low", "Lowest input", "number", called=r"^The range (?!of)|log axis", required=True),
    Field("high", "Highest input", "number", required=True),
)
_OF_MODEL = (
    Field("nominal", "Nominal curve to subtract", hint="e.g. Pt100", called="nominal curve"),
    _choice("weights", "Weights", _WEIGHTS, "weights"),
    Field("start", "Starting values", "named", "e.g. a=1; b=0.1", r"\bstart\b"),
    Field("bounds", "Parameter limits", "bounds", "e.g. a=0:10; b=0:", r"\bbounds?\b"),
    Field("fixed", "Fixed parameters", "named", "e.g. a=1", r"\bfixed\b"),
    Field("prior", "Prior from earlier units", "prior", called=r"\bprior\b"),
)
_UNCERTAINTY = (
    Field("resolution", "Reading resolution", hint="automatic", called="^(The )?resolution"),
    Field("x_resolution", "Input resolution", called="^The x resolution"),
    Field("reference_std", "Reference uncertainty (k = 1)", called="^The reference std"),
)
_RUN_CONDITIONS = (
    Field(
        "observed", "Conditions that you measure", hint="e.g. air, humidity", called="taken with"
    ),
    Field("set", "Conditions that you set", "spans", "e.g. supply=4, 6", "range of|conditions can"),
)
_BATCH = Field("batch", "Points in a batch", "whole", "3", "^batch")
_ITERATIONS = (
    Field("max_iterations", "Maximum iterations", "whole", "50"),
    Field("seed", "Random seed", "whole", "0", "^seed"),
)
RUN_FOLDS = {
    "What the bench can set, and how fast": (
        Field("settings", "Available inputs", "list", "e.g. 0; 5; 10", r"^settings|settings,"),
        Field("step", "Input step", "number", called=r"\bstep\b"),
        Field("include", "Required inputs", "list", "e.g. 0; 10", "^include"),
        Field("log", "Logarithmic range", "tick"),
        Field("settle", "Settling time", "times", "e.g. 20 min", r"^settle|a time for|^timing"),
        Field("travel", "Time to cross the range", "times", "e.g. 1 h", "^travel"),
        Field("read_time", "Time for one reading", "time", "1 s", "^read is"),
    ),
    "Conditions, rising and falling": (
        *_RUN_CONDITIONS,
        Field("both_ways", "Measure rising and falling", "tick"),
    ),
    "Model, formula or prior": (*MODEL, *_OF_MODEL),
    "Resolution and reference": _UNCERTAINTY,
    "Batches and iterations": (
        _BATCH,
        *_ITERATIONS,
        _choice("rules", "Rules", {"default": "default", "textbook": "textbook"}),
    ),
}
RUN = unfolded((*SENSOR, *GOAL), RUN_FOLDS)
_MAGNITUDE = Field("magnitude", "Field strength", "number", "e.g. 9.81", "magnitude")
AXES_SENSOR = (
    _MAGNITUDE,
    Field("load", "Input ranges", "spans", "e.g. Fx=0, 200; Fy=0, 50", "of ranges|^The range"),
    X_UNIT,
    Y_UNIT,
    replace(GOAL[0], hint="e.g. 0.5° tilt", called="^The goal|goal for several|percentage"),
    Field("dip", "Dip angle (°)", "number", called=r"\bdip\b|^A heading"),
)
AXES_RUN_FOLDS: Folds = {
    "Conditions": _RUN_CONDITIONS,
    "Batches and iterations": (replace(_BATCH, hint="1"), *_ITERATIONS),
}
AXES_RUN = unfolded(AXES_SENSOR, AXES_RUN_FOLDS)
THAW = Field("thaw", "Unfreeze the curve", "tick", called="^The curve is frozen")
POINTS = Field("points", "Number of check points", "whole", "59", "number of check points")
REASON = Field("reason", "Reason for excluding", called="reason")

CHECK, APPLY = "check", "apply"
TASK = _choice(
    "task",
    "Task",
    {"": "fit a calibration", CHECK: "check a calibration", APPLY: "convert readings"},
)
CALIBRATION = Field("calibration", "Calibration", "calibration", "choose")
SHEET = Field("sheet", "Sheet", "sheet", called=r"\bsheets?\b")
SEVERAL = _choice("several", "Sensor", {"": "one axis", "yes": "several axes"})
DECIMAL = _choice("decimal", "Decimal mark", {"": "automatic", ".": "point", ",": "comma"})
_CONDITIONS = Field("condition", "Condition columns", "columns")
_X = Field("x", "Input column", "column", "automatic", "The input and the reading|Every input is")
_Y = Field("y", "Reading columns", "columns", called="to join")
TABLE = (_X, _Y, X_UNIT, Y_UNIT, *MODEL)
TABLE_FOLDS = {
    "More columns": (
        _CONDITIONS,
        Field("direction", "Direction column", "column"),
        Field("time", "Time column", "column"),
        Field("y_std", "Reading uncertainty column (k = 1)", "column"),
        Field("x_std", "Input uncertainty column (k = 1)", "column"),
        DECIMAL,
    ),
    "Resolution and reference": _UNCERTAINTY,
    "Shape, parameters and prior": (
        *_OF_MODEL,
        _choice("monotonic", "Monotonic curve", _YES_OR_NO, "^monotonic"),
        _choice("log", "Logarithmic input axis", _YES_OR_NO, "log axis"),
        Field("period", "Reading period", "number", "e.g. 360", "^period"),
        Field("x_period", "Input period", "number", "e.g. 360"),
    ),
}
_AXES = Field("axes", "Axis columns", "columns", called="chosen twice")
_KNOWN = (
    Field("inputs", "Known input columns", "columns"),
    _MAGNITUDE,
    Field("faces", "Face column (+x, -z, …)", "column", called="names no face"),
)
AXES = (_AXES, *_KNOWN, X_UNIT, Y_UNIT)
AXES_FOLDS: Folds = {"More columns": (_CONDITIONS, DECIMAL)}

READINGS = Field("readings", "Readings, one on each line", "lines", called=r"^(The )?reading")
USE_FOLD = (
    Field("coverage", "Coverage probability", "number", "0.95", "^coverage"),
    Field("reading_std", "Reading uncertainty (k = 1)", "number", "from the fit"),
    Field("tare", "Tare reading", "number", called="tare"),
    Field("mean", "Average the readings", "tick"),
)

NEW = "new-"  # before the name of each that describes new measurements for an old calibration
_BY = Field("by", "Group column (each group is checked separately)", "column")
NEW_TABLE = {  # by the task, and whether the calibration has several axes
    (CHECK, False): _prefixed(NEW, _X, _Y, _BY),
    (CHECK, True): _prefixed(NEW, _AXES, *_KNOWN),
    (APPLY, False): _prefixed(NEW, _Y, *USE_FOLD),
    (APPLY, True): _prefixed(NEW, _AXES, USE_FOLD[0]),
}

DETAIL = "certificate-"  # before the name of each, as some share theirs with a setting of the fit
TOLERANCE_SIDE = _side(f"{DETAIL}side", "tolerance")
_DETAIL_CALLED = {
    "uncertainty": "budget",
    "at": "^at |tabulate",
    "nominal": "nominal",
    "reference_std": "reference_std|reference std|reference's",
    "calibrated": "this calibration's date|^calibrated|(?<=[:;] )calibrated(?=[;.]| \\()",
}
LISTED = r"(?<=[:;] ){}(?=[;.]| \()"  # as one of several that a certificate lacks
_DETAILS = {
    detail.name: Field(
        DETAIL + (name := detail.name),
        detail.metadata["label"],
        "lines" if name in ("laboratory", "customer", "statement") else "text",
        detail.metadata["help"],
        _DETAIL_CALLED.get(name, rf"(^|The |takes no ){name}\b|{LISTED.format(name)}"),
    )
    for detail in fields(Details)
}
LOGO = Field(f"{DETAIL}logo", "Logo", "logo", "A PNG or JPEG file.", "^The logo")
AS_FOUND = Field(
    f"{DETAIL}as_found",
    "Calibration as found",
    "calibration",
    "The same item, before it was adjusted.",
    "^As found|as left are",
)
_STATED = (*(_DETAILS[name] for name in (*PRINTED, "statement")), LOGO)
_JUDGING = tuple(
    shown
    for name, detail in _DETAILS.items()
    if name not in (*PRINTED, "statement", "drift_over")
    for shown in [detail, *[TOLERANCE_SIDE] * (name == "tolerance")]
)
HISTORY_FOLD = "As found, and earlier calibrations"
CERTIFICATE_FOLDS: Folds = {
    "Details for the certificate": _STATED,
    "Tolerance and uncertainty budget": _JUDGING,
    HISTORY_FOLD: (AS_FOUND, _DETAILS["drift_over"]),
}
AXES_CERTIFICATE_FOLDS: Folds = {
    "Details for the certificate": (*_STATED, _DETAILS["reference_std"])
}

EXPORT = "export-"
PRECISION = _choice(
    f"{EXPORT}precision",
    "Number type",
    {"": "automatic", "float": "float", "double": "double"},
    "This format takes|type of number",
)
PRODUCT = Field(f"{EXPORT}product", "Prior of the product", "prior", called="prior", required=True)


def earlier_calibration(number: int) -> tuple[Field, Field]:
    """One line of a certificate's history: the calibration and its date."""
    name, called = f"{DETAIL}{number}-", "`history`|share no range|latest calibration"
    return (
        Field(f"{name}history", f"Earlier calibration {number}", "calibration", called=called),
        Field(
            f"{name}date",
            f"Date of earlier calibration {number}",
            "date",
            "For example 2026-05-14.",
        ),
    )
