site_name: mercer
site_description: Fast kernel methods for Python
site_dir: build/site
use_directory_urls: false

# The hook gives the site the layout of the repository, so the paths below start at its root.
hooks: [docs/hooks.py]
watch: [README.md, CONTRIBUTING.md, ARCHITECTURE.md, CHANGELOG.md, examples, src/python]

nav:
  - Home: README.md
  - Start:
      - docs/getting-started.md
      - docs/choosing.md
      - docs/scikit-learn.md
      - docs/libsvm.md
  - Tutorials:
      - docs/tutorials/raw-table.md
      - docs/tutorials/large-svm.md
      - docs/tutorials/uncertainty.md
      - docs/tutorials/molecules.md
      - docs/tutorials/serving.md
      - docs/examples.md
  - Tables:
      - docs/auto.md
      - docs/tables.md
      - docs/reading.md
      - docs/command.md
  - Kernels:
      - docs/kernels.md
      - docs/strings.md
      - docs/series.md
      - docs/learning.md
      - docs/large.md
  - Models:
      - docs/svm.md
      - docs/tuning.md
      - docs/ridge.md
      - docs/gaussian-processes.md
      - docs/uncertainty.md
      - docs/kernelised.md
      - docs/hypothesis-tests.md
  - In production:
      - docs/model-files.md
      - docs/compression.md
      - docs/onnx.md
      - docs/explaining.md
      - docs/embedding.md
      - docs/dask.md
  - Reference:
      - docs/api.md
      - docs/mathematics.md
      - docs/performance.md
      - docs/installing.md
      - CHANGELOG.md
      - CONTRIBUTING.md
      - ARCHITECTURE.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight, toc.follow]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src/python]
          options:
            allow_inspection: false  # read the source, so that no built extension is needed
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/reference.py]
            filters: public  # the names in each module's __all__
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false

markdown_extensions:
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

extra_css:
  - docs/style.css
  - https://cdn.jsdelivr.net/npm/katex@0.16.22/dist/katex.min.css
extra_javascript:
  - https://cdn.jsdelivr.net/npm/katex@0.16.22/dist/katex.min.js
  - docs/typeset.js
