"""The loop inside a component and a C header."""

import json
import os
import shutil
import subprocess

import families
import numpy as np
import pytest
from devices import needs_gcc
from fleet import learn
from station import InC, InWasmtime, judged, run

import fewpoint
from fewpoint.fit.product import Product
from fewpoint.loop.single.station import Station

pytestmark = needs_gcc
PRODUCT = families.pyrometer
UNIT = PRODUCT(np.random.default_rng(0))
GOAL = 3 * UNIT.noise
JCO = os.environ.get("JCO") or shutil.which("jco")
HOST = """
import { session, curve } from "./out/line.js";
const readings = JSON.parse(process.argv[2]), inputs = [];
let step;
while ((step = session.nextIteration()).outcome === "recommend-next") {
    session.addMeasurement(step.recommendations[0], readings[inputs.length]);
    inputs.push(step.recommendations[0]);
}
console.log(JSON.stringify([step.outcome, inputs, curve(inputs[0])]));
"""


@pytest.fixture(scope="module")
def prior():
    return learn(PRODUCT, 15)


@pytest.fixture(scope="module", params=[InWasmtime, InC])
def device(request, prior, tmp_path_factory):
    return request.param(prior, GOAL, tmp_path_factory.mktemp("station"))


def test_it_does_what_python_does_and_its_bands_hold(device, prior):
    found = judged(device, Station.of(prior, GOAL), PRODUCT, 200)
    assert found["same"] == 1 and found["apart"] < 0.1
    assert found["held"] >= 0.93 and found["met"] >= 0.95


def test_it_copes_with_inputs_that_are_set_a_little_off(device, prior):
    found = judged(device, Station.of(prior, GOAL), PRODUCT, 40, miss=0.005)
    assert found["apart"] < 0.25 and found["held"] >= 0.93 and found["met"] >= 0.9


@pytest.mark.parametrize(
    "read", [lambda x: 0, lambda x: -UNIT.curve(x), lambda x: 9.9e37, lambda x: 1e300]
)
def test_a_dead_reversed_or_overloaded_unit_is_flagged_and_gets_no_curve(device, read):
    assert run(device, read)[0] == "model_limit_hit"
    assert device.curve(UNIT.range[1]) is None and not device.add(UNIT.range[1], 1)


def test_a_measurement_that_is_not_the_one_asked_for_is_refused(device):
    device.reset()
    step = device.next()
    wrong = [
        (step[1] + 0.02 * np.ptp(UNIT.range), 1),
        (np.nan, 1),
        (step[1], np.nan),
        (step[1], np.inf),
    ]
    assert not any(device.add(*each) for each in wrong) and device.next() == step


def test_a_unit_twice_as_noisy_as_the_product_does_not_pass(prior, tmp_path):
    device, rng = InC(prior, 5 / 3 * UNIT.noise, tmp_path), np.random.default_rng(1)

    def passes(noise):
        unit = PRODUCT(rng)
        return run(device, lambda x: rng.normal(unit.curve(x), noise))[0] == "precision_met"

    assert sum(passes(2 * UNIT.noise) for _ in range(900)) <= 30
    assert sum(passes(UNIT.noise) for _ in range(300)) >= 270


def test_the_component_imports_nothing_and_its_coefficients_are_the_products(prior, tmp_path):
    device, x = InWasmtime(prior, GOAL, tmp_path), prior.input.grid(7)
    assert not device.component.type.imports(device.store.engine)
    assert device.call("coefficients") == [] and device.call("ard-hyperparameters") is None
    _, fit = Station.of(prior, GOAL).judge(*run(device, UNIT.curve)[1:])
    curve = Product.of(prior).shapes_at(x, np.zeros((1, 0)))[0] @ [1, *device.call("coefficients")]
    assert curve == pytest.approx(fit.predict(x).mean, abs=UNIT.noise / 10)
    precision = getattr(device.call("ard-hyperparameters"), "noise-precision")
    assert precision == pytest.approx(fit.noise_std**-2, rel=0.01)
    band = np.array([device.curve(at)[1] for at in x])
    assert band == pytest.approx(fit.interval(x).upper - fit.predict(x).mean, rel=0.02)


@pytest.mark.skipif(not JCO, reason="this test runs the component under Node, through jco")
def test_node_calibrates_a_unit(prior, tmp_path):
    fewpoint.export(prior, tmp_path / "line.wasm", goal=GOAL)
    subprocess.run([JCO, "transpile", "line.wasm", "-o", "out"], cwd=tmp_path, check=True)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "host.js").write_text(HOST)
    y = UNIT.read((plan := Station.of(prior, GOAL)).inputs, np.random.default_rng(2)).tolist()
    said = subprocess.check_output(["node", "host.js", json.dumps(y)], cwd=tmp_path)
    outcome, x, (reading, _) = json.loads(said)
    verdict, fit = plan.judge(x, y[: len(x)])
    assert outcome == "precision-met" == verdict.replace("_", "-")
    assert x == plan.inputs[: len(x)].tolist()
    assert reading == pytest.approx(fit.predict(x[0]).mean, abs=UNIT.noise / 10)


def test_a_goal_below_the_noise_is_refused(prior, tmp_path):
    with pytest.raises(fewpoint.InputError, match="noise alone"):
        fewpoint.export(prior, tmp_path / "line.h", goal=UNIT.noise / 2)


def test_the_export_foresees_how_many_units_pass_and_when(prior, tmp_path):
    goal = 1.45 * UNIT.noise
    found = judged(InC(prior, goal, tmp_path), plan := Station.of(prior, goal), PRODUCT, 150)
    assert 0.2 < found["met"] < 0.9
    assert len(plan.forecast()) / 100 == pytest.approx(found["met"], abs=0.2)
