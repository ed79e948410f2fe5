"""Each page's examples, run in order in a fresh folder, against a real server where the page uses one."""

import io
import re
import shlex
import shutil
import subprocess
import sys
import warnings
from contextlib import ExitStack, redirect_stdout

import pytest

from tests.docs.pages import PAGES, ROOT, examples, missing_line
from tests.servers import environment, serve

ADDRESS = re.compile(r"(localhost|127\.0\.0\.1):8000")
# These pages need a GPU, or hours.
RUNNABLE = [page for page in PAGES if page.name not in ("gpu.md", "benchmarks.md") and examples(page.read_text())]


class Reader:
    """Someone at a terminal and a Python prompt, with the virtual environment activated."""

    def __init__(self, folder):
        self.folder, self.names = folder, {}
        programs = folder / "bin"
        programs.mkdir()
        for name, arguments in {"python": "", "svmserve": "-m svmserve"}.items():
            (programs / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n')
            (programs / name).chmod(0o755)
        (folder / ".curlrc").write_text('silent\nshow-error\nfail-with-body\nnoproxy = "*"\n')
        self.env = environment()
        self.env |= {"PATH": f"{programs}:{self.env['PATH']}", "CURL_HOME": str(folder)}

    def sh(self, code):
        """Whether it succeeded, and what it printed. Its variables are kept for the next example."""
        script = f"set -ae -o pipefail; trap 'env -0 > .variables' EXIT\n{code.replace('.venv/bin/', '')}"
        done = subprocess.run(
            ["bash", "-c", script], cwd=self.folder, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        self.env = dict(pair.split("=", 1) for pair in (self.folder / ".variables").read_text().split("\0")[:-1])
        return done.returncode == 0, done.stdout.decode()

    def python(self, code):
        with redirect_stdout(io.StringIO()) as output, warnings.catch_warnings(action="always"):
            warnings.showwarning = lambda message, category, *_: print(f"{category.__name__}: {message}")
            exec(code, self.names)
        return True, output.getvalue()


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.stem)
def test_the_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch):
    text = page.read_text()
    for folder in ("examples", "models/iris"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    reader = Reader(tmp_path)
    with ExitStack() as stack:
        if any(ADDRESS.search(example.code) for example in examples(text)):
            server = stack.enter_context(serve(tmp_path, env=settings_of(text)))
            text = ADDRESS.sub(f"127.0.0.1:{server.port}", text)
        for example in examples(text):
            succeeded, output = getattr(reader, example.language)(example.code)
            assert succeeded or example.shows_refusal, f"{example.code}failed with\n{output}"
            assert missing_line(example.shown, output) is None, f"{example.code}printed\n{output}"
        for address in re.findall(r"<(http://127\.0\.0\.1:(?!8000)\S+)>", text):
            assert server.http.get(address, follow_redirects=True).status_code == 200, address


def settings_of(text):
    """The settings with which the page tells its reader to start a local server."""
    starts = re.findall(r"^((?:SVMSERVE_\w+=\S+ )+)(?:make run|svmserve serve)$", text, re.MULTILINE)
    return dict(pair.split("=", 1) for start in starts[:1] for pair in start.split())


@pytest.mark.parametrize(
    ("shown", "missing"),
    [
        (['{"version":1, ..., "p":0.81}', "Recall 78%"], None),
        (['{"version":2, ...}'], '{"version":2, ...}'),
        (['"p":0.6'], '"p":0.6'),
        (["Recall 60%"], "Recall 60%"),
        (["Recall 78%", '"version"'], '"version"'),
        (["rows 40"], "rows 40"),
    ],
)
def test_shown_output_is_held_to_the_real_one(shown, missing):
    assert missing_line(shown, '{"version":1,"live":true,"p":0.8034}\nRecall   77.78%\nrows 400') == missing
