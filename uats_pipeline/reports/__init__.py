"""HTML and charts, made from stored tables alone."""
