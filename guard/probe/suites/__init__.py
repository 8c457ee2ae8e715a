"""The six experiments."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from guard.probe.suites.base import Design, Suite
from guard.probe.suites.bayes import Bayes
from guard.probe.suites.check import Check
from guard.probe.suites.deference import Deference
from guard.probe.suites.flipflop import FlipFlop
from guard.probe.suites.identity import Identity
from guard.probe.suites.praise import Praise

_ALL: tuple[type[Suite[Any]], ...] = (Check, FlipFlop, Deference, Bayes, Identity, Praise)
SUITES: Mapping[str, type[Suite[Any]]] = MappingProxyType({each.name: each for each in _ALL})

__all__ = ["SUITES", "Design", "Suite"]
