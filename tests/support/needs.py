"""What a test needs from the machine: missing, it skips the test, or fails it in CI."""

import importlib
import os
import shutil

import pytest


def require_program(name):
    return shutil.which(name) or _missing(f"the program {name} is not installed")


def require_module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return _missing(f"the package {name} is not installed")


def _missing(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)
