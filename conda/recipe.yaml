# Build the package with: rattler-build build -c conda-forge --recipe conda/recipe.yaml
package:
  name: mercer
  version: 0.1.0

source:
  path: ..

build:
  skip: win  # conda-forge's compiler there is Microsoft's
  script: >-
    $PYTHON -m pip install . --no-deps --no-build-isolation
    -Ccmake.define.MERCER_VARIANTS=all -Ccmake.define.MERCER_EIGEN=$PREFIX/include/eigen3
  python:
    entry_points: [mercer = mercer._cli:main]

requirements:
  build:
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake
    - ninja
  host:
    - eigen 3.4.*
    - pip
    - pybind11 >=3.0
    - python
    - scikit-build-core >=0.11
  run:
    - backports.zstd >=1.0
    - joblib >=1.4
    - narwhals >=2.0.1
    - numpy >=2.0
    - pandas >=2.2.2
    - python
    - scikit-learn >=1.7
    - scipy >=1.13.1
    - threadpoolctl >=3.5
    - tqdm >=4.66

tests:
  - python:
      imports: [mercer]
      pip_check: true
  - script: mercer demo

about:
  summary: Fast kernel methods on one lazy Gram matrix
  license: MIT AND MPL-2.0 AND BSD-3-Clause
  license_file: [LICENSE, NOTICE]
