"""What a user of a triad is told when poses are missing, repeated or mistyped."""

import re

import numpy as np
import pytest
from click.testing import CliRunner

import fewpoint
from fewpoint.cli import main

MATRIX = np.array([[11.0, 0.6, -0.2], [0.6, 9.4, 0.3], [-0.2, 0.3, 10.2]])
OFFSET = np.array([210.0, -340, 95])
FIT = "fit", "log.csv", "--magnitude", 48.5


def read(rng, field):
    return rng.normal(field @ MATRIX + OFFSET, 3).round()


def level_log(rng, turned_over=0):
    turn, dip = np.linspace(0, 4 * np.pi, 200), np.radians(65)
    level = np.c_[np.cos(dip) * np.cos(turn), np.cos(dip) * np.sin(turn), np.full(200, np.sin(dip))]
    field = 48.5 * np.vstack([level, np.tile([0, 0, -1], (turned_over, 1))])
    np.savetxt("log.csv", read(rng, field), "%d", ",", header="mx,my,mz", comments="")


def guided(typed):
    return " ".join(CliRunner().invoke(main, ["run", "a.run"], input=typed).output.split())


@pytest.mark.parametrize("rows", [1, 40])
def test_a_log_that_was_turned_over_is_told_to_tilt(cli, rows):
    level_log(np.random.default_rng(0), rows)
    said = " ".join(cli(*FIT, status=2).split())
    assert "tilt it" in said
    assert "hardly changes" not in said


def test_enough_rows_turned_over_give_wide_intervals_and_the_next_pose(cli):
    level_log(np.random.default_rng(0), 10)
    assert "Poses are missing" in cli(*FIT, "-o", "a.json")
    fit = fewpoint.load("a.json")
    assert (np.abs(fit.offset - OFFSET) < 2 * fit.offset_std).all()


def test_two_axes_are_offered_with_the_level_part_of_the_field(cli):
    level_log(np.random.default_rng(0))
    assert "cos(dip)" in cli(*FIT, status=2)


def test_a_level_log_spends_no_budget_and_its_run_reaches_the_goal(cli):
    level_log(rng := np.random.default_rng(0))
    cli("new", "a.run", "--magnitude", 48.5, "--goal", "3 deg heading", "--dip", 65)
    cli("import", "a.run", "log.csv")
    assert "Point +x" in guided("q\n")
    run = fewpoint.AxesRun("a.run")
    assert "is met" in fewpoint.drive(run, lambda field: read(rng, field)).message
    assert run.calibration.offset == pytest.approx(OFFSET, abs=8)


def test_a_check_of_faces_names_both_options_and_converts_g(cli):
    faces = np.vstack([np.eye(3), -np.eye(3)])
    readings = np.random.default_rng(0).normal(9.81 * faces, 0.01)
    for unit, size in [("m/s2", 1), ("g", 9.80665)]:
        with open(f"{unit[0]}.csv", "w") as file:
            print("face", *(f"a{axis} ({unit})" for axis in "xyz"), sep=",", file=file)
            for face, row in zip(["+x", "+y", "+z", "-x", "-y", "-z"], readings, strict=True):
                print(face, *(row / size).round(5), sep=",", file=file)
    both = "--faces", "face", "--magnitude", 9.81
    cli("fit", "m.csv", *both, "-o", "a.json")
    for given in [(), both[:2]]:
        said = cli("check", "a.json", "g.csv", *given, status=2)
        assert "--faces" in said
        assert "--magnitude" in said
    assert "still holds" in cli("check", "a.json", "g.csv", *both)


def test_the_prompt_takes_commas_counts_numbers_and_sees_a_repeat(cli):
    cli("new", "a.run", "--magnitude", 9.81, "--goal", "0.5 deg tilt")
    said = guided("9.8,0.1\n9.8,0.1,0.2\n-9.8, 0.1,0.2\n-9.79 0.12 0.2\n0;-9.8;0\nq\n")
    assert "needs 3 numbers, one for each axis, but this has 2" in said
    assert said.count("is almost the same as") == 1
    assert "Measurement 3 is almost the same as measurement 2" in said
    taken = [m.y for m in fewpoint.AxesRun("a.run").measurements]
    assert taken == [(9.8, 0.1, 0.2), (-9.8, 0.1, 0.2), (-9.79, 0.12, 0.2), (0, -9.8, 0)]


def test_six_faces_name_the_axis_with_a_typo_or_with_swapped_labels():
    faces = ["+x", "-x", "+y", "-y", "+z", "-z"]
    readings = read(np.random.default_rng(0), 100 * np.kron(np.eye(3), [[1], [-1]]))
    slipped = readings + 300 * (np.arange(18) == 7).reshape(6, 3)
    clean, typo, swapped = (
        " ".join(fewpoint.calibrate(faces, y, magnitude=100, reading_names="abc").notes)
        for y in (readings, slipped, readings[[0, 1, 3, 2, 4, 5]])
    )
    assert not re.search("scatters|falls", clean)
    assert "b scatters" in typo and "reading of b falls" in swapped
