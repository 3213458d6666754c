"""Exact solvers on plain arrays: the best ranking at given prices, and the hinge problem."""
