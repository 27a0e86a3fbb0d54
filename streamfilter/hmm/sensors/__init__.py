"""Sensor types. Each module here defines one, and is found by being here."""

import pkgutil
from importlib import import_module

from streamfilter.hmm.sensors.base import TYPES

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = ["TYPES"]
