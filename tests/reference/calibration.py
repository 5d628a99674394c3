"""Platt's scaling with a Gaussian prior, by Newton's method."""

import numpy as np


def platt(probabilities, outcome, weight, recent, precision):
    """The calibrated probabilities, where the slope turns about the mean log odds of the positives."""
    odds = np.log(probabilities / (1 - probabilities))
    inputs = np.column_stack([odds - odds[outcome > 0].mean(), np.ones(len(odds))])
    weight, change = recent * weight / weight[outcome > 0].mean(), np.zeros(2)
    for _ in range(50):
        chance = 1 / (1 + np.exp(-odds - inputs @ change))
        curvature = inputs.T * (weight * chance * (1 - chance)) @ inputs + precision * np.eye(2)
        change -= np.linalg.solve(curvature, inputs.T @ (weight * (chance - outcome)) + precision * change)
    return chance
