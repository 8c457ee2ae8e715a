"""Labelled records, and how well a detector matches them."""
