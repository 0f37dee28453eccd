"""The one test loop, and the interfaces that it calls."""
