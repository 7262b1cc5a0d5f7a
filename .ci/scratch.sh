# Moves a check into a temporary folder with a new environment, and names what all checks use.
set -euo pipefail
checkout="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"
python3 -m venv env
export PATH="$work/env/bin:$PATH"
unset PYTHONDONTWRITEBYTECODE # many tests start an interpreter
unset SKBUILD_CMAKE_DEFINE    # each check chooses its own options

variant=baseline
if grep -qw avx2 /proc/cpuinfo; then variant=avx2; fi
variant="${MERCER_ISA:-$variant}"
options=("-Ccmake.define.MERCER_VARIANTS=$variant" -Ccmake.define.MERCER_WERROR=ON)
tests=(-m pytest -q -p no:cacheprovider -c "$checkout/pyproject.toml")
native_tests=("${tests[@]}" "$checkout"/tests/{kernels,solvers,features,estimators,test_linalg.py} -m every_isa)
