"""Each page's examples, run in order in a fresh folder, against a real server where the page uses one."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import warnings
from collections import Counter
from contextlib import ExitStack

import pytest

from svmserve import Client
from svmserve.cli import main
from tests.docs.pages import PAGES, ROOT, examples, missing_line
from tests.servers import serve

ADDRESS = re.compile(r"(localhost|127\.0\.0\.1):8000")
PLAIN_COMMAND = re.compile(r"svmserve [^|<>$;&]*")
# These pages need a GPU, or hours.
RUNNABLE = [page for page in PAGES if page.name not in ("gpu.md", "benchmarks.md") and examples(page.read_text())]


class Reader:
    """Someone at a terminal and a Python prompt, with the virtual environment activated."""

    def __init__(self, folder, capfd):
        self.folder, self.capfd, self.names = folder, capfd, {}
        programs = folder / "bin"
        programs.mkdir()
        for name, arguments in {"python": "", "svmserve": "-m svmserve"}.items():
            (programs / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n')
            (programs / name).chmod(0o755)
        (folder / ".curlrc").write_text('silent\nshow-error\nfail-with-body\nnoproxy = "*"\n')
        self.env = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}", "CURL_HOME": str(folder)}

    def leave(self):
        for value in self.names.values():
            if isinstance(value, Client):
                value.close()

    def follow(self, example):
        """Whether it succeeded, and what it printed."""
        succeeded = getattr(self, example.language)(example.code)
        return succeeded, "".join(reversed(self.capfd.readouterr()))

    def sh(self, code):
        lines = code.replace(".venv/bin/", "").replace("\\\n", "").splitlines()
        # A new interpreter for each command would double the time that these tests take.
        if all(map(PLAIN_COMMAND.fullmatch, filter(None, lines))):
            return all(self.command(shlex.split(line, comments=True)[1:]) for line in lines if line)
        script = "\n".join(["set -ae -o pipefail; trap 'env -0 > .variables' EXIT", *lines])
        status = subprocess.call(["bash", "-c", script], cwd=self.folder, env=self.env)
        self.env = dict(pair.split("=", 1) for pair in (self.folder / ".variables").read_text().split("\0")[:-1])
        return status == 0

    def command(self, arguments):
        with pytest.raises(SystemExit) as ended:
            main(arguments)
        return ended.value.code == 0

    def python(self, code):
        with warnings.catch_warnings(action="always"):
            warnings.showwarning = lambda message, category, *_: print(f"{category.__name__}: {message}")
            exec(code, self.names)
        return True


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.stem)
def test_the_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capfd):
    text = page.read_text()
    for folder in ("examples", "models/iris"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("SVMSERVE_")]:
        monkeypatch.delenv(name)
    reader = Reader(tmp_path, capfd)
    with ExitStack() as stack:
        if any(ADDRESS.search(example.code) for example in examples(text)):
            server = stack.enter_context(serve(tmp_path, env=settings_of(text)))
            text = ADDRESS.sub(f"127.0.0.1:{server.port}", text)
        stack.callback(reader.leave)
        for example in examples(text):
            succeeded, output = reader.follow(example)
            assert succeeded or example.shows_refusal, f"{example.code}failed with\n{output}"
            assert missing_line(example.shown, output) is None, f"{example.code}printed\n{output}"
        for address in re.findall(r"<(http://127\.0\.0\.1:(?!8000)\S+)>", text):
            assert server.http.get(address, follow_redirects=True).status_code == 200, address


def test_no_two_pages_train_the_same_model():
    """A reader follows them in one checkout, where the second page would get other version numbers than it shows."""
    trained = Counter()
    for page in RUNNABLE:
        code = "".join(example.code for example in examples(page.read_text()))
        trained.update(set(re.findall(r'(?:svmserve train .*--model |/train\?model=|client\.train\(")([\w-]+)', code)))
    assert [name for name, pages in trained.items() if pages > 1] == [] and "churn" in trained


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
