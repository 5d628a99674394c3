"""Slow, obvious versions of what the product computes. They import nothing from it."""
