"""Response models: calibration, posterior update and prediction."""
