"""Short sequential loops that are too slow in Python. They are defined in src/cpp/loops."""

from mercer._engine.native import core

couple = core.couple
fit_sigmoid = core.fit_sigmoid
perceptron_visit = core.perceptron_visit
shapley_sums = core.shapley_sums
tally_votes = core.tally_votes
