"""Lets `python -m tokendyno` run the command line."""

from tokendyno.cli.main import main

if __name__ == "__main__":
    main()
