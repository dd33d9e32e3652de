"""The manual's examples, run as a reader would run them."""

import os
import re
import sys
from pathlib import Path

from tests.support import programs
from tests.support.processes import Process
from tests.support.product import ROOT


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def terminal(product, script):
    """A shell in the product's folder, with the product's port where the manual has 8000."""
    programs.find("curl", "curl")
    programs.find("jq", "jq")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = re.sub(r"(?<=[: ])8000\b", str(product.port), script)
    log = product.folder / f"terminal-{len(product.processes)}.log"
    env = product.env | {"PATH": path, "no_proxy": "127.0.0.1"}
    product.processes.append(Process(["bash", "-euo", "pipefail", "-c", script], env, log))
    return product.processes[-1]


def output(process):
    assert process.popen.wait(120) == 0, process.output()
    return process.output()
