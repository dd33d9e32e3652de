"""The Import page, and the page of one upload."""

import csv
import time
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from console import listing, problems
from console.imports import forms, limits, previews, targets, uploads
from console.imports.background import import_thread, step
from console.models import Stage, Upload
from console.signin.access import Request, page
from console.start import default_graph
from runner import registry
from runner.errors import Conflict, Invalid, SignoffError, TooLarge

SMALL_FILE = 200_000  # bytes, which are read in about a second
SLICE_SECONDS = 1.5
MOST_LISTED = 20
LISTS = {"warnings": "warning", "left_out": "reason"}  # in an upload's notes, each with its heading in a download


@page("GET", "POST")
def index(request: Request) -> HttpResponse:
    member, name, error = request.member, request.GET.get("target", ""), None
    graph = "" if name else request.GET.get("graph", default_graph())
    target = targets.for_member(member, graph, name)
    if request.method == "POST":
        try:
            file = forms.UploadForm(request.POST, request.FILES).chosen_file()
            uploads.delete_old()
            return _advance(uploads.store(member, graph, file, name))
        except (Invalid, TooLarge) as refusal:
            error = refusal
    graphs = registry.for_requesters() if "requester" in member.role_names else []
    context = {
        "graph": graph,
        "graphs": list(dict.fromkeys(filter(None, [*graphs, graph]))),
        "importable": targets.importables().get(name),
        "importables": [each for each in targets.importables().values() if member.may(each.grant)],
        "fields": target.fields,
        "uploads": member.uploads.defer("preview", "bad", "notes").order_by("-created_at")[:MOST_LISTED],
        "limits": {"bytes": limits.MOST_BYTES, "megabytes": limits.MOST_BYTES // limits.MB, "rows": limits.MOST_ROWS},
        "kept_days": uploads.KEPT_FOR.days,
        "error": error,
    }
    return render(request, "imports/index.html", context, status=problems.status_of(error) if error else 200)


@page("GET")
def show(request: Request, upload_id: UUID) -> HttpResponse:
    return _show(request, _own(request, upload_id))


@page("POST")
def choose(request: Request, upload_id: UUID) -> HttpResponse:
    upload = _own(request, upload_id)
    try:
        previews.choose(upload, forms.ChoicesForm(upload, request.POST).choices())
    except (Invalid, Conflict) as error:
        return _show(request, upload, error)
    return _advance(upload)


@page("POST")
def start(request: Request, upload_id: UUID) -> HttpResponse:
    upload = _own(request, upload_id)
    form = forms.StartForm(request.POST)
    form.full_clean()
    try:
        uploads.confirm(upload, form.cleaned_data.get("reading", ""), skip_bad_rows=form.cleaned_data["skip_bad_rows"])
    except (Invalid, Conflict) as error:
        return _show(request, upload, error)
    return _advance(upload)


@page("POST")
def carry_on(request: Request, upload_id: UUID) -> HttpResponse:
    upload = _own(request, upload_id)
    if "resume" in request.POST:  # and not a page left open, which would undo a stop
        uploads.resume(upload)
    return _advance(upload)


@page("POST")
def stop(request: Request, upload_id: UUID) -> HttpResponse:
    uploads.stop(_own(request, upload_id))
    return redirect("upload", upload_id)


@page("POST")
def discard(request: Request, upload_id: UUID) -> HttpResponse:
    upload = _own(request, upload_id)
    request.member.uploads.filter(pk=upload.pk).exclude(stage=Stage.STARTING).delete()
    return redirect(_index_url(upload) if upload.target else "import")


@page("GET")
def bad_rows(request: Request, upload_id: UUID) -> HttpResponse:
    """The bad rows, or with `list`, the rows that are left out or warned of."""
    upload, name = _own(request, upload_id), request.GET.get("list", "")
    rows = (upload.notes or {}).get(name, []) if name in LISTS else upload.bad
    response = HttpResponse("\ufeff", "text/csv; charset=utf-8")  # the mark tells Excel that it is UTF-8
    response["Content-Disposition"] = (
        f'attachment; filename="{name.replace("_", "-") if name in LISTS else "bad-rows"}.csv"'
    )
    csv.writer(response).writerows([("line", LISTS.get(name, "problem")), *rows])
    return response


def _own(request: Request, upload_id: UUID) -> Upload:
    upload = listing.one(request.member.uploads.all(), upload_id, "upload")
    targets.require_right(request.member, upload.target)
    return upload


def _index_url(upload: Upload) -> str:
    return f"{reverse('import')}?{urlencode({'target': upload.target} if upload.target else {'graph': upload.graph})}"


def _advance(upload: Upload) -> HttpResponse:
    """Small jobs are done at once. Under a server that has no import thread, so is a slice of a large one."""
    ends = time.monotonic() + SLICE_SECONDS
    if upload.size <= SMALL_FILE or not import_thread.is_running:
        while step(Upload.objects.filter(pk=upload.pk)) and time.monotonic() < ends:
            pass
    import_thread.wake()
    return redirect("upload", upload.pk)


def _show(request: Request, upload: Upload, error: SignoffError | None = None) -> HttpResponse:
    notes, importables = upload.notes or {}, targets.importables()
    elsewhere = importables.get(notes.get("importable", ""))
    context: dict[str, Any] = {
        "upload": upload,
        "importable": importables.get(upload.target),
        "index_url": _index_url(upload),
        "elsewhere": elsewhere,
        "may_go_elsewhere": elsewhere and request.member.may(elsewhere.grant),
        **{name: {"count": len(notes[name]), "rows": notes[name][:MOST_LISTED]} for name in LISTS if notes.get(name)},
        "bad": upload.bad[:MOST_LISTED],
        "runs_in_background": import_thread.is_running,
        "error": error,
    }
    if upload.preview:
        context |= {"preview": upload.preview, **forms.preview_context(upload.preview)}
    status = problems.status_of(error) if error and not request.htmx else 200  # htmx shows no other reply
    return render(request, "imports/_upload.html" if request.htmx else "imports/upload.html", context, status=status)
