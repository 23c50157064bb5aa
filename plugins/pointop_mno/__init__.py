"""The Multiscale Neural Operator (arXiv 2510.16071)."""

from pointop import Register, hookimpl
from pointop_mno.mno import MNO, GlobalOperator, LocalOperator, MicroOperator


@hookimpl
def register_processors(register: Register) -> None:
    register("mno", MNO)


@hookimpl
def register_operators(register: Register) -> None:
    register("global", GlobalOperator)
    register("local", LocalOperator)
    register("micro", MicroOperator)
