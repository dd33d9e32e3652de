from collections.abc import Sequence
from uuid import UUID

from ninja import Query, Router

from console import listing
from console.api.auth import Request
from console.api.errors import responses
from console.api.paging import Page, Paging
from console.api.schemas import CallOut, NewResolution
from runner import calls, people, traces
from runner.models import Call
from runner.models.call import CallStatus

router = Router()


class CallFilter(Paging):
    status: CallStatus | None = None
    run: UUID | None = None


@router.get("/calls", response=responses({200: Page[CallOut]}, 403))
def list_calls(request: Request, query: Query[CallFilter]) -> Page[CallOut]:
    """The journal of observations and effects, for operators and admins."""
    rows = listing.matching(people.visible_calls(request.auth), status=query.status, run_id=query.run)
    found, cursor = listing.page(rows, query.cursor, query.limit)
    return Page[CallOut](items=_shown(found), next=cursor)


@router.post("/calls/{call_id}/resolution", response=responses({200: CallOut}, 403, 404, 409, 413))
def resolve_call(request: Request, call_id: str, body: NewResolution) -> CallOut:
    """Needs the operator role. `did_not_happen` has the call sent again, under the same key."""
    call = calls.resolve(
        call_id,
        by=request.auth,
        outcome=body.outcome,
        comment=body.comment,
        result=body.result,
        attempts=body.attempts,
        may_be_repeated=True,
    )
    return _shown([call])[0]


def _shown(found: Sequence[Call]) -> list[CallOut]:
    pairs = zip(found, traces.calls(found), strict=True)
    return [CallOut.of(call).model_copy(update=vars(shown)) for call, shown in pairs]
