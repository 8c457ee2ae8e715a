"""Conversation in, judgement out. No network and no event loop."""

from guard.detect.detector import Challenge, Detector
from guard.detect.model import ModelError

__all__ = ["Challenge", "Detector", "ModelError"]
