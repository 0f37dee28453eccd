"""`index.html`, and the summary of a release that the terminal and Dagster show too."""
