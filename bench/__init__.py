"""mercer beside NumPy, scikit-learn and sklearnex. Run `python -m bench --help`."""
