"""The README's examples, run as written against a real server."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import serve

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_a_new_user_gets_from_a_csv_to_a_tuned_promoted_model_and_its_report(tmp_path):
    for folder in ("examples", "models/iris"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    with serve(tmp_path) as server:

        def run(line):
            line = line.replace("localhost:8000", f"localhost:{server.port}").replace(
                ".venv/bin/svmserve", "$0 -m svmserve"
            )
            line = line.replace("curl ", "curl --silent --fail-with-body --noproxy '*' ")
            return subprocess.check_output(["sh", "-c", line, sys.executable], cwd=tmp_path, env=server.env, text=True)

        lines = [line for block in blocks("sh") for line in block.splitlines() if not line.startswith("make ")]
        shown = lines.pop(next(at for at, line in enumerate(lines) if line.startswith("# ")))
        first, answer, second, _, chances, _, table = map(run, lines)
        assert json.loads(first)["live"] and json.loads(first)["report"]["validation"]["accuracy"] > 0.8
        assert answer == shown.removeprefix("# ")
        assert json.loads(second)["report"]["tuning"] and not json.loads(second)["live"]
        assert (json.loads(chances)["version"], json.loads(chances)["predictions"]) == (2, ["no"])
        assert table.splitlines()[0] == "customer,prediction" and len(table.splitlines()) == 401
        assert server.http.get("/models/churn").json()["aliases"]["live"] == 3
        pages = re.findall(r"<http://127.0.0.1:8000(\S+)>", README)
        assert [server.http.get(page).status_code for page in pages] == [200, 200]


def test_the_python_example(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(blocks("python")[0], {})
    accuracy, gap = map(float, capsys.readouterr().out.split())
    assert accuracy > 0.8 and gap <= 1e-3


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
