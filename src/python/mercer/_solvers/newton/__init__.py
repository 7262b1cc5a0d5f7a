"""Newton's method for min α‖f‖² + Σ w·loss(f(x), y), in which each step is a ridge problem.

`loop` is the method, and `losses` has the smooth losses. `on_gram` poses a loss on a kernel matrix,
and `on_features` on a design matrix. `hinge` poses the squared hinge, whose steps are cheaper.
"""
