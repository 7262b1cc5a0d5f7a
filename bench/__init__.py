"""Benchmarks of mercer against NumPy, scikit-learn and sklearnex. Run `python -m bench --help`."""
