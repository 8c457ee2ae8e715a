"""Experiments that measure how a live bot behaves under pressure.

A suite turns each of its items into conversations with the bot, and those into trials: rows of tags
and values. Figures, tables, comparisons and charts are all computed from trials, the same way for
every suite.
"""
