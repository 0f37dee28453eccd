"""The project folder: its settings, and the results that it stores."""
