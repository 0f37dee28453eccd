"""`python -m uats_pipeline` is the `uats` command."""

from uats_pipeline.cli import main

if __name__ == "__main__":
    main()
