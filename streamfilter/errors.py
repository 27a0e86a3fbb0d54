"""Mistakes that are the user's to fix, and where they were made."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from os import PathLike


class UserError(ValueError):
    """A mistake in a config, model, data file or command line."""

    def __init__(self, problem: str, *keys: str | int) -> None:
        super().__init__(problem)
        self.problem = problem
        self.keys = list(keys)
        self.file = ""

    def __str__(self) -> str:
        place = ".".join(map(str, self.keys))
        return ": ".join(part for part in (self.file, place, self.problem) if part)


@contextmanager
def at(*keys: str | int) -> Iterator[None]:
    """Add keys to the place of any mistake found inside."""
    try:
        yield
    except UserError as error:
        if not error.file:
            error.keys[:0] = keys
        raise


@contextmanager
def in_file(path: str | PathLike[str]) -> Iterator[None]:
    """Name the file in any mistake found inside, or any failure to open it."""
    try:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            raise UserError(error.strerror or str(error)) from None
    except UserError as error:
        error.file = error.file or str(path)
        raise


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """An error for a wrong name, with the nearest right one."""
    names = list(known)
    if close := get_close_matches(name, names, n=1):
        return UserError(f"unknown {kind} {quoted(name)}; did you mean {close[0]!r}?")
    choices = ", ".join(names[:30]) or "(there are none)"
    return UserError(f"unknown {kind} {quoted(name)}; choose from {choices}")


def quoted(value: object, limit: int = 80) -> str:
    """Someone else's value, short and on one line."""
    value = value[:limit].decode(errors="replace") if isinstance(value, bytes) else value
    text = repr(value[:limit] if isinstance(value, str) else value)
    return text if len(text) <= limit else text[:limit] + "…"


def missing_extra(extra: str) -> UserError:
    return UserError(
        f"this needs the {extra!r} extra; in streamfilter's source folder, run: "
        f'pip install ".[{extra}]"'
    )
