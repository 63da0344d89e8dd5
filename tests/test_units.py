import pytest

from fewpoint import InputError
from fewpoint.units import require_same_units, same_unit


@pytest.mark.parametrize(
    ("first", "second"),
    [("°C", "degC"), ("C", "℃"), ("kΩ", "kOhm"), ("V", "volts"), ("µA", "uA"), ("°", "deg")],
)
def test_spellings_of_one_unit_agree(first, second):
    assert same_unit(first, second)


@pytest.mark.parametrize(("first", "second"), [("Pa", "pA"), ("nm", "Nm"), ("°", ""), ("V", "mV")])
def test_different_units_stay_apart(first, second):
    assert not same_unit(first, second)


def test_letter_case_is_forgiven_for_one_quantity_but_mega_is_not_milli():
    require_same_units(("kg", "mV", "V"), ("KG", "mv", ""), "the run is")
    with pytest.raises(InputError, match="in MΩ, but the run is in mΩ"):
        require_same_units(["mΩ"], ["MΩ"], "the run is")
