"""`tokenmill view`."""

import sys
from contextlib import suppress

import click

from tokenmill._base.errors import TokenmillError
from tokenmill._views.terminal import Terminal, one_line


@click.command(short_help="Read and search a built dataset in a browser.")
@click.argument("folder")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any free one."
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def view(folder: str, port: int, no_browser: bool) -> None:
    """Serve a page for the dataset in FOLDER, to this machine alone, until Ctrl-C."""
    import webbrowser
    from threading import Thread

    from tokenmill._inspect.show import BuiltFolder
    from tokenmill._views.pages.server import Server
    from tokenmill._views.pages.viewer import Viewer

    viewer = Viewer(BuiltFolder(folder), folder)
    try:
        server = Server(viewer, port)
    except OSError as error:
        raise TokenmillError(
            f"port {port} cannot be used: {error.strerror}", "Give --port another, or leave it out."
        ) from None
    Terminal(sys.stdout).print(f"{one_line(folder)} is at {server.url} (Ctrl-C stops it)")
    if not no_browser:
        # A browser in the terminal does not return until it is closed.
        Thread(target=webbrowser.open, args=(server.url,), daemon=True).start()
    with server, suppress(KeyboardInterrupt):
        server.serve_forever()
