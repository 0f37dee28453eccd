"""Folds, replay on logged answers, simulation, metrics and their intervals."""
