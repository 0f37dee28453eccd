"""Each step of a dataset's plan becomes one asset."""
