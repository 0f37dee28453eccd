"""Multistage tests: assembling panels of modules, and routing students through them."""
