"""Certified and published answers, from the command line."""

import numpy as np
import pytest

NIST = {
    "norris": [(-0.262323073774029, 0.232818234301152), (1.00211681802045, 0.429796848199937e-3)],
    "pontius": [
        (0.673565789473684e-3, 0.107938612033077e-3),
        (0.732059160401003e-6, 0.157817399981659e-9),
        (-0.316081871345029e-14, 0.486652849992036e-16),
    ],
    "filip": [
        (-1467.48961422980, 298.084530995537),
        (-2772.17959193342, 559.779865474950),
        (-2316.37108160893, 466.477572127796),
        (-1127.97394098372, 227.204274477751),
        (-354.478233703349, 71.6478660875927),
        (-75.1242017393757, 15.2897178747400),
        (-10.8753180355343, 2.23691159816033),
        (-1.06221498588947, 0.221624321934227),
        (-0.670191154593408e-1, 0.142363763154724e-1),
        (-0.246781078275479e-2, 0.535617408889821e-3),
        (-0.402962525080404e-4, 0.896632837373868e-5),
    ],
}


@pytest.fixture
def fit(cli, reference_data):
    def run(name, *options):
        return cli("fit", reference_data / f"{name}.csv", *options, "-o", "cal.json", "--json")

    return run


def rounded(values, digits):
    return [round(value, digits) for value in values]


@pytest.mark.parametrize(
    ("name", "s"),
    [
        ("norris", 0.884796396144373),
        ("pontius", 0.205177424076185e-3),
        ("filip", 0.334801051324544e-2),
    ],
)
def test_nist_to_ten_digits(fit, name, s):
    coefficients, stds = zip(*NIST[name], strict=True)
    found = fit(f"nist_{name}", "--model", f"poly:{len(stds) - 1}")
    assert found["coefficients"] == pytest.approx(coefficients, rel=1e-10, abs=0)
    assert found["coefficient_std"] == pytest.approx(stds, rel=1e-10, abs=0)
    assert found["noise_std"] == pytest.approx(s, rel=1e-10, abs=0)


@pytest.mark.parametrize("name", ["nist_wampler1", "nist_wampler4"])
def test_wampler_to_eight_digits(fit, name):
    assert fit(name, "--model", "poly:5")["coefficients"] == pytest.approx([1] * 6, rel=1e-8)


def test_gum_h3(fit, cli):
    found = fit("gum_h3_thermometer", "--model", "poly:1")
    assert rounded([found["coefficients"][1], found["coefficient_std"][1]], 5) == [0.00218, 0.00067]
    rows = [line.split() for line in cli("predict", "cal.json", 20, 30).splitlines()[1:]]
    assert [row[:3] for row in rows] == [["20", "-0.1712", "0.0029"], ["30", "-0.1494", "0.0041"]]
    assert all("outside" in row for row in rows)


def test_eurachem_a5(fit, cli):
    found = fit("eurachem_a5_cadmium", "--model", "poly:1")
    assert rounded(found["coefficients"] + found["coefficient_std"], 4) == [
        0.0087,
        0.241,
        0.0029,
        0.005,
    ]
    assert "0.260 mg/L, standard uncertainty 0.018" in cli(
        "apply", "cal.json", 0.0712, 0.0716, "--mean"
    )


@pytest.mark.parametrize(
    ("name", "options", "digits", "published"),
    [
        ("equal_weights", [], 3, [1.867, 1.757, 0.465, 0.12]),
        ("unequal_weights", [], 3, [0.885, 2.057, 0.53, 0.178]),
        ("errors_in_x", ["--x-std", "u_x"], 4, [0.5788, 2.1597, 0.4764, 0.1355]),
    ],
)
def test_iso_28037(fit, cli, name, options, digits, published):
    found = fit(f"iso28037_{name}", "--model", "poly:1", "--y-std", "u_y", *options)
    assert rounded(found["coefficients"] + found["coefficient_std"], digits) == published
    if name == "equal_weights":
        (back,) = cli("apply", "cal.json", 10.5, "--reading-std", 0.5, "--json")["results"]
        assert rounded([back["value"], back["std"]], 3) == [4.913, 0.322]


def test_a_lagging_reference_shows_as_hysteresis(fit):
    options = "--x", 1, "--y", 5, "--direction", "direction"
    found = [fit(name, *options)["effects"][0] for name in ("ntc_bath", "ntc_bath_lagged")]
    assert [effect["change_in_input"] for effect in found] == pytest.approx([0.039, 0.155], rel=0.1)


@pytest.mark.parametrize("model", ["poly:1", "default"])
def test_check_finds_day_four(fit, cli, reference_data, model):
    fit("nist_handbook_linewidth", "--model", model)
    later = reference_data / "nist_handbook_linewidth_check.csv"
    found = cli("check", "cal.json", later, "--by", "day", "--json", status=3)
    assert [day["group"] for day in found["groups"] if not day["holds"]] == [4]


def test_a_current_sensors_band_holds_on_a_second_sweep(fit, cli, reference_data):
    fit("current_sensor_cal")
    x, y = np.loadtxt(reference_data / "current_sensor_eval.csv", delimiter=",", skiprows=1).T
    back = cli("apply", "cal.json", *y, "--json")["results"]
    assert (
        np.mean([b["lower"] <= true <= b["upper"] for b, true in zip(back, x, strict=True)]) > 0.93
    )


def test_a_recorded_thermistor_is_calibrated_with_its_preset(cli, reference_data):
    cli(
        "new",
        "ntc.run",
        "--range",
        17,
        39,
        "--goal",
        "+-0.2 C",
        "--x-unit",
        "°C",
        "--model",
        "thermistor",
    )
    shown = cli("run", "ntc.run", "--replay", reference_data / "ntc_bath.csv")
    assert "Goal met" in shown and "Terms kept" in shown


def test_an_assays_limits_follow_a_curve_that_is_level_at_the_blank(cli):
    def signal(x):
        return 0.05 + 3 * x**1.5 / (40**1.5 + x**1.5)

    x = np.repeat([0, 1, 3, 10, 30, 100, 300, 1000.0], 12)
    y = np.random.default_rng(0).normal(signal(x), 0.01)
    y[-1] = 0.3
    np.savetxt("a.csv", np.c_[x, y], "%.4f", ",", header="c,OD", comments="")
    cli("fit", "a.csv", "--model", "4pl", "--exclude", len(x) + 1, "-o", "a.json")
    found = cli("assay", "a.json", "--json")
    decision, detection, quantification = found["limits"].values()
    assert (signal(np.array([decision, detection])) - 0.05) / 0.01 == pytest.approx(
        [1.7, 3.4], rel=0.15
    )
    assert quantification > detection and found["r_squared"] > 0.9999
    assert "within the noise of the reading at 0" in cli("apply", "a.json", 0.04)
