"""Choosing an instruction set, and the numerical tests on each one that this machine can run."""

import os
import subprocess
import sys
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import pytest

import mercer
from mercer._engine import native
from mercer._engine.native import runnable_variants
from samples import output_of, run_python

BITS = {"baseline": 128, "avx2": 256, "avx512": 512}


@pytest.mark.parametrize("isa", runnable_variants())
def test_each_variant_has_the_width_that_it_claims(isa):
    code = "import mercer; info = mercer.build_info(); print(info['isa'], info['simd_width'])"
    assert output_of(code, MERCER_ISA=isa) == f"{isa} {BITS[isa]}"


@pytest.mark.starts_first
def test_numerical_tests_pass_on_the_other_variants():
    command = [sys.executable, "-m", "pytest", "-n0", "-m", "every_isa", "-p", "no:cacheprovider"]
    for isa in set(runnable_variants()) - {mercer.build_info()["isa"]}:
        result = subprocess.run(
            command,
            cwd=Path(__file__).parents[1],
            env=os.environ | {"MERCER_ISA": isa},
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == 0, f"MERCER_ISA={isa}\n{result.stdout}"


@pytest.mark.linux("it reads /proc")
def test_the_cpu_has_the_instruction_sets_that_linux_lists():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {"baseline": set(), "avx2": {"avx2", "fma"}, "avx512": {"avx512f", "avx512dq"}}
    assert native.instruction_sets() == [isa for isa in needs if needs[isa] <= flags]


@pytest.fixture
def choose(monkeypatch):
    """Return a function that chooses a variant as if for another CPU and another build."""

    def variant_for(cpu, built, forced=""):
        monkeypatch.setenv("MERCER_ISA", forced)
        monkeypatch.setattr(native, "instruction_sets", cpu.split)
        monkeypatch.setattr(native, "find_spec", lambda name: name.split("_")[-1] in built.split())
        return native._choose_variant()

    return variant_for


def test_the_fastest_variant_that_is_built_and_can_run_is_chosen(choose):
    assert choose(cpu="baseline avx2 avx512", built="baseline avx2 avx512") == "avx512"
    assert choose(cpu="baseline avx2 avx512", built="baseline avx2") == "avx2"
    assert choose(cpu="baseline", built="baseline avx512") == "baseline"
    with pytest.raises(ImportError, match="no variant for this CPU"):
        choose(cpu="baseline", built="avx2")


def test_falling_back_to_the_baseline_warns_unless_it_was_asked_for(choose):
    with pytest.warns(RuntimeWarning, match="MERCER_VARIANTS=all"):
        assert choose(cpu="baseline avx2", built="baseline avx512") == "baseline"
    assert choose(cpu="baseline avx2", built="baseline avx512", forced="baseline") == "baseline"


def test_an_unknown_variant_lists_the_known_ones():
    result = run_python("import mercer", MERCER_ISA="mmx")
    assert f"can run only {', '.join(runnable_variants())}" in result.stderr


def test_the_package_has_one_version_and_its_types():
    assert mercer.build_info()["version"] == mercer.__version__ == version("mercer")
    assert (files("mercer") / "py.typed").is_file()
    assert (files("mercer") / "_engine" / "_core.pyi").is_file()
