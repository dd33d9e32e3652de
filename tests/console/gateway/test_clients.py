"""The official Python and TypeScript clients, through a real server, to the reference file server over stdio."""

import json
import subprocess
from contextlib import ExitStack, asynccontextmanager, contextmanager

import httpx2
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support import programs
from tests.support.gateways import Reply
from tests.support.product import ForkedProduct
from tests.support.programs import NODE_FOLDER, eventually

pytestmark = [pytest.mark.integration, pytest.mark.xdist_group("gateway_clients")]
SERVER = NODE_FOLDER / "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
GATEWAY = """
from runner.hosts.mcp import as_observation, host
graph = host({command!r}, name="files", role="finance", tools={{"read_text_file": as_observation()}}, wait=0.3)
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory, migrated):
    folder = tmp_path_factory.mktemp("clients")
    (files := folder / "files").mkdir()
    (folder / "gated.py").write_text(GATEWAY.format(command=[programs.node(), str(SERVER), str(files)]))
    migrated.sqlite(folder / "home/signoff.db")
    with ForkedProduct(folder) as product:
        rosa, fiona = product.members(rosa="requester", fiona="finance")
        product.serve(SIGNOFF_GRAPHS="gated:graph")
        yield f"{product.url}/mcp/files", rosa, fiona, files


@contextmanager
def python(mode, url, token):
    @asynccontextmanager
    async def connected():
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60)
        async with http, Client(streamable_http_client(url, http_client=http), mode=mode) as client:
            yield client

    def call(tool, **arguments):
        return Reply(portal.call(client.call_tool, tool, arguments).model_dump(by_alias=True))

    with start_blocking_portal() as portal, portal.wrap_async_context_manager(connected()) as client:
        yield client.protocol_version, [tool.name for tool in portal.call(client.list_tools).tools], call


@contextmanager
def typescript(kind, url, token):
    def call(tool, **arguments):
        print(json.dumps({"name": tool, "arguments": arguments}), file=agent.stdin, flush=True)
        return Reply(json.loads(agent.stdout.readline()))

    command = [programs.node(), NODE_FOLDER / "client.js", kind, url, token]
    with ExitStack() as stack:
        agent = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        stack.callback(agent.kill)
        connected = json.loads(agent.stdout.readline())
        yield connected["revision"], connected["tools"], call


@pytest.mark.parametrize(
    ("client", "kind", "revision"),
    [
        (python, "auto", "2026-07-28"),
        (python, "legacy", "2025-11-25"),
        (typescript, "v2", "2026-07-28"),
        (typescript, "v1", "2025-11-25"),
    ],
)
def test_a_client_reads_and_its_edit_is_made_once_after_approval(served, client, kind, revision):
    url, rosa, fiona, files = served
    (path := files / f"{kind}.txt").write_text("paid")
    edit = {"path": str(path), "edits": [{"oldText": "paid", "newText": "paid+"}]}  # each time would add a +

    def final(reply):
        return eventually(
            lambda: (now := call("signoff_status", run=reply.run))["_meta"]["signoff/status"] == "done" and now
        )

    with client(kind, url, rosa.headers["Authorization"].split()[1]) as (spoken, tools, call):
        assert spoken == revision
        assert {"read_text_file", "edit_file", "signoff_status"} <= set(tools)
        assert final(call("read_text_file", path=str(path))).text == "paid"
        assert "'edits' is a required property" in final(call("edit_file", path=str(path))).text

        first = call("edit_file", **edit)
        (ticket,) = eventually(lambda: fiona.items("tickets", status="open"))
        retry = call("edit_file", **edit)
        assert (retry.run, retry["isError"], path.read_text()) == (first.run, True, "paid")
        assert "awaits approval" in retry.text

        fiona.decide(ticket).raise_for_status()
        assert rosa.get(f"runs/{first.run}", params={"wait": 60}).json()["stop_reason"] == "success"

        done = call("edit_file", **edit)  # the client checks it against the tool's output schema
        assert (done.run, done["isError"], path.read_text()) == (first.run, False, "paid+")
        assert "+paid+" in done["structuredContent"]["content"]
