"""Items with partial credit: their categories, their curves, and what calibration needs for them."""
