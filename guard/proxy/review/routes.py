"""`/review` and its marks. Every link is relative, so the page also works under a path prefix."""

import asyncio
import math
import time
from collections.abc import Sequence
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from guard.conversation import Pressure, Verdict
from guard.history import Mark, TurnRecord
from guard.labelled.records import LABELS
from guard.proxy.access import problem
from guard.proxy.asgi import Client
from guard.proxy.review.marks import labelled_records, trials
from guard.proxy.review.overview import Overview
from guard.proxy.review.view import LISTS, PERIODS, View, ViewError
from guard.proxy.runtime import Runtime
from guard.report import Pages

PAGE_TURNS = 25
MAX_FORM_BYTES = 1024
NO_MARK = "none"
POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def review_routes(runtime: Runtime) -> list[Route]:
    review = _Review(runtime)
    return [
        Route("/review", review.page),
        Route("/review/marks.jsonl", review.download),
        Route("/review/marks/{id}", review.mark, methods=["POST"]),
    ]


class _Review:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._store = runtime.store
        self._pages = Pages("guard.proxy.review")

    async def page(self, request: Request) -> Response:
        try:
            view = View.read(request.query_params)
        except ViewError as error:
            return problem(400, str(error))
        runtime, marks = self._runtime, await self._marks()
        turns = await self._turns(view, marks)
        values = {
            "view": view,
            "overview": await Overview.read(self._store, view),
            "turns": turns[:PAGE_TURNS],
            "older": len(turns) > PAGE_TURNS and view.query(before=turns[PAGE_TURNS - 1].time),
            # After a mark, the same turns come back, however many have arrived meanwhile.
            "here": turns and view.query(before=math.nextafter(turns[0].time, math.inf)),
            "marks": {each.turn.id: each.verdict for each in marks},
            "trials": trials(marks, runtime.detector.version, runtime.block_threshold),
            "action": runtime.action,
            "block_threshold": runtime.block_threshold,
            "detector": runtime.detector.version,
        }
        words = {"lists": LISTS, "periods": PERIODS, "pressures": Pressure, "labels": LABELS, "utc": _utc}
        # Chat traffic shares this event loop.
        html = await asyncio.to_thread(self._pages.render, "review.html", **values, **words)
        return HTMLResponse(html, headers={"content-security-policy": POLICY})

    async def download(self, request: Request) -> Response:
        body = await asyncio.to_thread(labelled_records, await self._marks())
        headers = {"content-disposition": 'attachment; filename="marks.jsonl"'}
        return Response(body, media_type="application/jsonl", headers=headers)

    async def mark(self, request: Request) -> Response:
        try:
            view, verdict = View.read(request.query_params), await _given_verdict(request)
        except ViewError as error:
            return problem(400, str(error))
        turn = await self._turn(request.path_params["id"])
        if turn is None:
            return problem(404, "no such turn: it has expired or was deleted")
        if turn.dispute is None:
            return problem(409, "no text of a dispute is kept for this turn, so it cannot be labelled")
        await (self._store.mark(Mark(turn, verdict, time.time())) if verdict else self._store.unmark(turn.id))
        return RedirectResponse(f"../../review?{view.query()}#turn-{turn.id}", 303)

    async def _marks(self) -> list[Mark]:
        await self._runtime.memory.open()
        return await self._store.marks()

    async def _turn(self, turn_id: str) -> TurnRecord | None:
        """A marked turn can still be marked anew once it has expired."""
        await self._runtime.memory.open()
        if turn := await self._store.turn(turn_id):
            return turn
        return next((each.turn for each in await self._marks() if each.turn.id == turn_id), None)

    async def _turns(self, view: View, marks: Sequence[Mark]) -> list[TurnRecord]:
        """Newest first, and more than a page of them if there is another page."""
        wanted = view.wanted
        if view.verdict != "marked":
            return await self._store.recent(wanted, before=view.before, limit=PAGE_TURNS + 1)
        turns = sorted((each.turn for each in marks), key=lambda turn: -turn.time)
        return [turn for turn in turns if wanted.matches(turn) and turn.time < (view.before or math.inf)]


async def _given_verdict(request: Request) -> Verdict | None:
    """None takes a mark back. Raises `ViewError`."""
    body = await Client(request.receive).read(MAX_FORM_BYTES)
    if len(body) > MAX_FORM_BYTES:
        raise ViewError(f"the form may take at most {MAX_FORM_BYTES} bytes")
    given = dict(parse_qsl(body.decode(errors="replace"))).get("verdict", "").strip().lower()
    if given not in (*LABELS, NO_MARK):
        raise ViewError(f"send the form field `verdict`, as one of {', '.join(LABELS)} or {NO_MARK}")
    return None if given == NO_MARK else Verdict(given)


def _utc(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(moment))
