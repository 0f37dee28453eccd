"""Typed resources, filled from `resources/NAME.yaml`."""
