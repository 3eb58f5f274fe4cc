"""The libraries that only some calls need."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs(purpose: str, *packages: str) -> Iterator[None]:
    """Makes a failed import inside it name the command that installs these packages."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs {error.name}; install it with: pip install {' '.join(packages)}",
            name=error.name,
        ) from error
