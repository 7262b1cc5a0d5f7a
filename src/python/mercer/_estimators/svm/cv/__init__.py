"""`SVCCV` and `SVRCV`, which choose an SVM's parameters by cross-validation.

`space` says which points can be tried, `schedule` in which order, `cross_validation` solves their
folds, and `scoring` scores each solution.
"""
