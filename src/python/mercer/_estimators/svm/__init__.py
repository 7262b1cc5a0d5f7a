"""Support vector machines.

To follow a fit, read the estimator's own file, then `training_set.py`, then `base.py`.
"""
