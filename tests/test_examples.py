"""Runs each example as a user would, and checks what it claims."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import image

EXAMPLES = Path(__file__).parents[1] / "examples"


def start(name, folder, *arguments):
    # On a busy machine, BLAS threads that spin make these small problems many times slower.
    settings = {"MPLBACKEND": "Agg", "OPENBLAS_NUM_THREADS": "1", "MERCER_DATA": str(folder)}
    return subprocess.run(
        [sys.executable, "-X", "utf8", "-W", "error", EXAMPLES / f"{name}.py", *arguments],
        cwd=folder,
        env=os.environ | settings,
        capture_output=True,
        encoding="utf-8",
        timeout=300,
        check=False,
    )


@pytest.fixture
def run(tmp_path):
    def output(name, *arguments, draws=True):
        result = start(name, tmp_path, *arguments, *["--picture", "picture.png"] * draws)
        assert result.returncode == 0, result.stderr
        assert [path.name for path in tmp_path.iterdir()] == ["picture.png"] * draws
        assert not draws or image.imread(tmp_path / "picture.png").std() > 0.05
        return result.stdout

    return output


def numbers(pattern, text):
    """Those that stand for the # in the pattern."""
    found = re.findall(pattern.replace("#", r"([-+]?\d[-+.\de]*\d|\d)"), text)
    assert found, text
    return [float(number) for number in found]


def test_kernel_trick(run):
    text = run("kernel_trick")
    assert max(numbers("a line scores #%", text)) < 80
    assert numbers("the kernel #%", text) == [100, 100]
    assert max(numbers("kernel's by #", text)) < 1e-5


def test_tuning(run):
    smaller, chosen, larger = numbers("test accuracy is #%", run("tuning"))
    assert chosen > 98
    assert chosen > max(smaller, larger) + 5


def test_approximations(run):
    landmarks, random, exact = numbers("R² #", run("approximations"))
    assert 0.97 < random < landmarks < exact < landmarks + 0.005


def test_hidden_directions(run):
    text = run("hidden_directions")
    fixed, network, learnt = numbers("R² #", text)
    assert 0.7 < fixed < network < learnt
    assert learnt > 0.95
    assert numbers("overlap by #%", text)[0] > 98


def test_splice_sites(run):
    anywhere, in_place = numbers("AUC #", run("splice_sites", draws=False))
    assert 0.5 < anywhere < 0.85 < in_place


def test_solubility(run):
    pytest.importorskip("rdkit")
    text = run("solubility")
    assert numbers("R² #", text)[0] > 0.85
    assert numbers("hold #%", text) == pytest.approx([90], abs=6)
    assert numbers("are # wide", text)[0] < 1.5  # the noise alone needs 1


def test_solubility_of_a_file_ignores_its_unusable_rows(run, tmp_path_factory):
    pytest.importorskip("rdkit")
    rows = [f"{-size / 2},{'C' * size}{end}" for size in range(1, 13) for end in ("", "O", "N")]
    clean, untidy = (tmp_path_factory.mktemp("data") / "chains.csv" for _ in range(2))
    clean.write_text("\n".join(["logS,smiles", *rows]), "utf-8")
    untidy.write_text(" \n".join(["logS,SMILES", "0,C((", ",CC", "0,", *rows]), "utf-8-sig")
    expected = run("solubility", clean)
    assert "Read 36 molecules with their logS, and left out 0 rows" in expected
    assert run("solubility", untidy) == expected.replace("out 0 rows", "out 3 rows")


def test_gestures(run):
    assert numbers("score #% on new ones", run("gestures"))[0] > 90


def test_co2_forecast(run, data_folder):
    text = run("co2_forecast", (data_folder / "co2_mm_mlo.txt").resolve())
    assert "NOAA" in text
    assert numbers("period is # days", text) == pytest.approx([365.25], rel=0.002)
    assert numbers("off by # ppm", text)[0] < 1.5
    assert numbers("band holds #%", text)[0] >= 90
    # A band that is wide enough holds anything, so its width has a limit too.
    assert numbers("band is # ppm wide", text)[0] < 40
    assert max(numbers("#% covered", text)) >= 90


def test_co2_forecast_says_where_to_get_its_data(tmp_path):
    result = start("co2_forecast", tmp_path)
    assert result.returncode == 2
    assert str(tmp_path / "co2_mm_mlo.txt") in result.stderr
    assert "https://gml.noaa.gov" in result.stderr


def test_bayesian_optimisation(run):
    ours, random = numbers("# above the minimum", run("bayesian_optimisation"))
    assert 0 <= ours < 0.05 < 0.5 < random


def test_serving(run):
    assert "500 requests; 500 match" in run("serving", draws=False)


def test_every_example_has_a_test_and_is_in_the_manual():
    manual = (EXAMPLES.parent / "docs" / "examples.md").read_text(encoding="utf-8")
    for path in EXAMPLES.glob("*.py"):
        assert f"test_{path.stem}" in globals()
        assert path.name in manual
