import subprocess
import sys
import zipfile

import httpx

from tests.support.product import ROOT


def test_the_demo_runs_from_the_wheel_alone_with_its_templates_and_styles(product, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert "signoff = console.cli:main" in next(site.glob("*.dist-info/entry_points.txt")).read_text()
    script = site / "signoff"
    script.write_text("from console import cli\nprint(cli.__file__)\ncli.main()\n")

    demo = product.spawn("demo", "--port", product.port, program=script, PYTHONPATH=str(site)).wait_for("fiona")
    assert demo.output().startswith(str(site))
    with httpx.Client(base_url=product.url, trust_env=False) as client:
        assert "This is the demo" in client.get("/login").text
        for path in ("/static/console/base.css", "/static/django_htmx/htmx-2.min.js"):
            assert client.get(path).status_code == 200
