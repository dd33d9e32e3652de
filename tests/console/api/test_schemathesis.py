"""Requests made from our own OpenAPI document. FUZZ_EXAMPLES=200 with another FUZZ_SEED is a longer hunt."""

import os
import subprocess
import sys

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_no_request_is_a_server_error_or_answered_otherwise_than_documented(product, postgres, migrated):
    product.env["DATABASE_URL"] = migrated.postgres(postgres)
    server = product.serve("demo").wait_for("Ctrl-C")
    (api,) = product.members("demo", everyone="requester finance operator admin")
    ticket, call = api.items("tickets", status="open")[0], api.items("calls")[0]
    ids = {"run_id": ticket["run"], "ticket_id": ticket["id"], "call_id": call["id"]}
    lines = [f'{name} = "{value}"' for name, value in ids.items()]
    (product.folder / "schemathesis.toml").write_text("\n".join(["[parameters]", *lines]))
    done = subprocess.run(
        [
            *(sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()"),
            *("run", f"{product.url}/api/v1/openapi.json", "--phases", "fuzzing", "--checks", CHECKS),
            *("--header", f"Authorization: {api.headers['Authorization']}"),
            *("--max-examples", os.environ.get("FUZZ_EXAMPLES", "8"), "--seed", os.environ.get("FUZZ_SEED", "1")),
        ],
        cwd=product.folder,
        env=product.env | {"no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in server.output()
