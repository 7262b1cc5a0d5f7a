"""Choosing an instruction set, and the numerical tests on each one that this machine can run."""

import os
import subprocess
import sys
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import pytest

import mercer
from mercer._engine.native import runnable_variants
from samples import output_of, run_python

BITS = {"baseline": 128, "avx2": 256, "avx512": 512}


@pytest.mark.parametrize("isa", runnable_variants())
def test_each_variant_has_the_width_that_it_claims(isa):
    code = "import mercer; info = mercer.build_info(); print(info['isa'], info['simd_width'])"
    assert output_of(code, MERCER_ISA=isa) == f"{isa} {BITS[isa]}"


def test_numerical_tests_pass_on_the_other_variants():
    for isa in set(runnable_variants()) - {mercer.build_info()["isa"]}:
        result = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "-m", "every_isa", "-p", "no:cacheprovider"],
            cwd=Path(__file__).parents[1],
            env=os.environ | {"MERCER_ISA": isa},
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == 0, f"MERCER_ISA={isa}\n{result.stdout}"


def test_an_unknown_variant_lists_the_known_ones():
    result = run_python("import mercer", MERCER_ISA="mmx")
    assert f"can run only {', '.join(runnable_variants())}" in result.stderr


def test_the_package_has_one_version_and_its_types():
    assert mercer.build_info()["version"] == mercer.__version__ == version("mercer")
    assert (files("mercer") / "py.typed").is_file()
    assert (files("mercer") / "_engine" / "_core.pyi").is_file()
