"""Launcher for a checkout: `python cli.py` is `sts`."""

from sts_encoder.cli import main

if __name__ == "__main__":
    main()
