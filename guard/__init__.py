"""Capitulation Guard: catches a chatbot giving up its answer because the user pushed."""

from guard.conversation import Judgement, Verdict
from guard.detect import Detector

__all__ = ["Detector", "Judgement", "Verdict"]
