"""Selectors, one to a file, and the quantities that they share."""
