"""Scores and themes over HTTP."""
