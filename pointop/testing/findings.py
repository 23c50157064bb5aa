"""How a check ends, other than well."""

from collections.abc import Iterator
from contextlib import contextmanager


class Fault(Exception):
    """The component breaks the contract."""


class NotApplicable(Exception):
    """The check has nothing to say about this component."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Fault(otherwise)


@contextmanager
def situation(words: str) -> Iterator[None]:
    """Says, of anything that goes wrong inside, what was being tried."""
    try:
        yield
    except Fault as fault:
        raise Fault(f"{words}, {fault}") from None
    except Exception as error:
        error.add_note(words)
        raise
