"""Imports every module of the machine, each of which registers its statements with `core.execute`."""

import importlib
import os
import pkgutil

for _module in pkgutil.iter_modules([os.path.dirname(__file__)]):
    importlib.import_module(f"{__package__}.{_module.name}")
