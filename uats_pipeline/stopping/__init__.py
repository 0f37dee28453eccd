"""Stopping rules: who is finished, and why."""
