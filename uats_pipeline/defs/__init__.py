"""All Dagster code: assets, resources, checks and jobs. An asset loads, calls the library, and describes."""
