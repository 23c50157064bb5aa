"""Finite element solvers behind the generated data sets. They import scikit-fem, so only solving imports them."""
