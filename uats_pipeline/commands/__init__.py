"""The work behind each command of `uats`. `cli.py` imports one only when it is called."""
