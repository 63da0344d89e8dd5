"""What only the user knows about a certificate. It loads quickly, as the command line needs."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import date
from pathlib import Path
from typing import Any

from fewpoint.errors import InputError, blaming
from fewpoint.files.writing import read_file

MOST_CHARACTERS = 2000


def _stated(label: str, hint: str) -> Any:
    """Text that the certificate prints as it is, or shows as missing."""
    return field(default="", metadata={"label": label, "help": hint, "printed": True})


def _setting(label: str, hint: str) -> Any:
    return field(default="", metadata={"label": label, "help": hint, "printed": False})


@dataclass(frozen=True)
class Details:
    """Every field is text, and empty if not given. Its metadata holds a `label` and a `help`."""

    number: str = _stated("Certificate number", "What identifies this certificate.")
    issued: str = _stated("Date of issue", "When the certificate is issued.")
    laboratory: str = _stated("Laboratory", "The laboratory's name and address.")
    customer: str = _stated("Customer", "The customer's name and contact details.")
    item: str = _stated("Item", "What was calibrated: its kind and model.")
    manufacturer: str = _stated("Manufacturer", "Who made the item.")
    serial: str = _stated("Serial number", "What identifies the item.")
    received: str = _stated("Received", "When the item arrived, and in what condition.")
    adjustment: str = _stated("Adjustment", "Any adjustment or repair, and the results before it.")
    calibrated: str = _stated("Date of calibration", "When the measurements were taken.")
    location: str = _stated("Place of calibration", "Where the measurements were taken.")
    reference: str = _stated("Reference", "The standard that set the inputs.")
    traceability: str = _stated("Traceability", "The reference's own certificate and its issuer.")
    environment: str = _stated("Environment", 'Ambient conditions, such as "23 ± 1 °C".')
    procedure: str = _stated("Procedure", "How the measurements were taken.")
    deviations: str = _stated("Deviations", "Departures from the procedure, or 'none'.")
    operator: str = _stated("Calibrated by", "Who measured.")
    authorised_by: str = _stated("Authorised by", "Who approves the certificate.")
    statement: str = _setting("Statement", "The laboratory's own, such as of its accreditation.")
    country: str = _setting("Country", "The laboratory's two-letter code, which XML needs.")
    nominal: str = _setting(
        "Nominal curve",
        "Pt100, type K, '4 to 20 mA for 0 to 10 bar', a formula in x, or '0=1.0; 10=2.1; ...'.",
    )
    tolerance: str = _setting(
        "Tolerance", "State conformity to '0.1 °C', 'class A' or '0.1 % of reading + 0.02'."
    )
    specification: str = _setting("Specification", "The document that sets the tolerance.")
    exclusion_reason: str = _setting("Reason for exclusion", "Why rows were excluded from the fit.")
    uncertainty: str = _setting(
        "Type B uncertainties", 'Lines of the budget, such as "Bath: 0.02 °C, rectangular".'
    )
    capability: str = _setting("Best capability", "The least U that the laboratory may state.")
    drift_over: str = _setting(
        "Drift over", 'Put the history\'s drift over this time, such as "1 year", in the budget.'
    )
    resolution: str = _setting("Resolution", "The smallest step of the reading.")
    reference_std: str = _setting(
        "Reference std", "The reference's standard uncertainty, if the fit was not given it."
    )
    at: str = _setting(
        "Inputs to tabulate", "Inputs to tabulate, and any condition as NAME=VALUE: '10; 20; 30'."
    )
    reading_is: str = _setting(
        "The reading is", "signal, indication, correction or error. By default the columns decide."
    )

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, _as_text(value, name))

    @property
    def printed(self) -> dict[str, str | None]:
        """The fields that every certificate shows, with None for one that is not given."""
        return {name: getattr(self, name) or None for name in PRINTED}

    @classmethod
    def named(cls, values: Mapping[str, Any]) -> "Details":
        names = [f.name for f in fields(cls)]
        if unknown := [name for name in values if name not in names]:
            raise InputError(f"A certificate has no field {unknown[0]!r}. Use {', '.join(names)}.")
        return cls(**values)


PRINTED = {f.name: f.metadata["label"] for f in fields(Details) if f.metadata["printed"]}


def read_details(path: str) -> dict[str, Any]:
    """From a TOML file whose keys are the fields' names, or the options' with their hyphens."""
    content = read_file(path)
    try:
        saved = tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(
            f'{path} is not TOML in UTF-8 ({error}). Write lines such as: item = "Pt100 probe"'
        ) from None
    saved = {key.replace("-", "_"): value for key, value in saved.items()}
    logo = {"logo": Path(path).parent / str(saved.pop("logo"))} if "logo" in saved else {}
    with blaming(f"In {path}:"):
        return vars(Details.named(saved)) | logo


def _as_text(value: Any, name: str) -> str:
    """Python and TOML also offer numbers, dates and lists."""
    value = value.tolist() if hasattr(value, "tolist") else value
    items = value if isinstance(value, list | tuple | range) else [] if value is None else [value]
    if not all(isinstance(i, str | int | float | date) and not isinstance(i, bool) for i in items):
        raise InputError(f"{name} must be text, a number or a date, but is {value!r}.")
    text = "\n".join("; ".join(map(str, items)).strip().splitlines())
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"{name} has {len(text)} characters. Shorten it to {MOST_CHARACTERS}.")
    return text
