"""Kernels that turn a visitor's events into features, and features into probabilities."""
