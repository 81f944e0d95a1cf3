"""`tokendyno init`: a small workspace that runs as it is."""

from pathlib import Path

from tokendyno.cli.common import new_app

app = new_app()


@app.command()
def init() -> None:
    """Write a small workspace that runs as it is, with JSON Schemas for editors.

    Your own files are never replaced. The schemas are brought up to date.
    """
    from tokendyno.starter.write import write_starter

    written = write_starter(Path.cwd())
    for path in written:
        print(f"Wrote {path}")
    if not written:
        print("The workspace is already set up.")
    print('Next: "tokendyno plan", "tokendyno run" and "tokendyno report".')
