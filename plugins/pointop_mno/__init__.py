"""The Multiscale Neural Operator (arXiv 2510.16071)."""

from pointop import Register, hookimpl
from pointop_mno.mno import MNO
from pointop_mno.operators import GlobalOperator, LocalOperator, MicroOperator


@hookimpl
def register_processors(register: Register) -> None:
    register("mno", MNO)


@hookimpl
def register_operators(register: Register) -> None:
    register("global", GlobalOperator)
    register("local", LocalOperator)
    register("micro", MicroOperator)
