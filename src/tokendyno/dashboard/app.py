"""The HTTP server: the API's routes, which only read, and the page's files."""

from collections.abc import Awaitable, Callable
from functools import partial, wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from tokendyno import __version__
from tokendyno.base.errors import InputError
from tokendyno.base.masking import Masker
from tokendyno.dashboard import calculator, curves, details, evals, history, overlay, overview, runs
from tokendyno.dashboard.network import is_loopback
from tokendyno.dashboard.page import ASSETS, plotly_file, served_page
from tokendyno.dashboard.workspace import Watcher

# Each takes the workspace. Its other parameters, its docstring and its type are the endpoint's.
ANSWERS: dict[str, Callable[..., object]] = {
    "measurements": details.measurements,
    "measurement": details.measurement,
    "overview": overview.overview,
    "curves": curves.curves,
    "calculator": calculator.calculator,
    "history": history.history,
    "evals": evals.evals,
    "runs": runs.runs,
    "run": runs.run,
    "overlay": overlay.overlay,
    "overlay/curves": overlay.overlay_curves,
}


def create_app(root: Path, *, loopback_only: bool = True) -> FastAPI:
    app: FastAPI = FastAPIOffline(title="tokendyno", version=__version__, redoc_url=None)
    watcher = Watcher(root)
    for name, answer in ANSWERS.items():
        app.get(f"/api/{name}", responses={404: _NOT_FOUND})(_endpoint(watcher, answer))
    app.add_route("/", lambda _: HTMLResponse(served_page()), include_in_schema=False)
    app.add_route("/plotly.js", lambda _: FileResponse(plotly_file()), include_in_schema=False)
    app.mount("/assets", StaticFiles(directory=ASSETS))
    app.add_exception_handler(InputError, lambda _, error: _refusal(404, str(error)))
    app.middleware("http")(partial(_guarded, loopback_only))
    return app


_NOT_FOUND = {"description": "Nothing has that name. `detail` says what to try."}


def _endpoint(watcher: Watcher, answer: Callable[..., object]) -> Callable[..., Response]:
    @wraps(answer)
    def endpoint(**query: Any) -> Response:
        try:
            workspace = watcher.workspace()
        except InputError as error:  # The fault is the store's, and not the question's.
            return _refusal(500, str(error))
        body = Masker().json(msgspec.json.encode(answer(workspace, **query)))
        return Response(body, media_type="application/json")

    declared = signature(answer)
    query = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in declared.parameters.values()]
    endpoint.__signature__ = declared.replace(parameters=query[1:])  # type: ignore[attr-defined]
    return endpoint


async def _guarded(
    loopback_only: bool, request: Request, answer: Callable[[Request], Awaitable[Response]]
) -> Response:
    # Another site can point a name of its own at 127.0.0.1, and so read logs through the browser.
    if loopback_only and not is_loopback(request.url.hostname or ""):
        return _refusal(403, 'This server answers only to "localhost". See "serve --host".')
    response = await answer(request)
    response.headers.update({"X-Content-Type-Options": "nosniff", "Cache-Control": "no-cache"})
    return response


def _refusal(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)
