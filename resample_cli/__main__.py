"""Runs the command as `python -m resample_cli`."""

from resample_cli.cli.entry import main

if __name__ == "__main__":
    main()
