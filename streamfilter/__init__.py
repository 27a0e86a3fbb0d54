"""Turns noisy sensor messages into the state behind them."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamfilter.library import Model

__all__ = ["Model"]


def __getattr__(name: str) -> object:
    # Loading the library loads numba, which the command line often has no use for.
    if name == "Model":
        from streamfilter.library import Model

        return Model
    raise AttributeError(f"module 'streamfilter' has no attribute {name!r}")
