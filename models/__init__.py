"""Estimators and numba kernels: arrays in, arrays out."""
