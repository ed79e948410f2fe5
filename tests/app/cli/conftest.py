import csv
import io
import os
import shutil
from dataclasses import dataclass

import numpy as np
import pytest

from svmserve.cli import main
from tests.servers import serve

KEY = "admin-key"


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out, newline="")))


@pytest.fixture
def svmserve(tmp_path, monkeypatch, capfd):
    """Runs the command in this process, in an empty folder. It must exit with `status`."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("SVMSERVE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SVMSERVE_REFRESH_SECONDS", "0.001")

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        result = Result(ended.value.code, *capfd.readouterr())
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture(scope="session")
def cli_server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("cli"), admin_key=KEY, refresh_seconds=0.01) as server:
        yield server


@pytest.fixture(params=["offline", "url"])
def anywhere(request, svmserve, monkeypatch):
    """The command on an empty registry, and then on a server with an empty registry."""
    if request.param == "offline":
        return svmserve
    server = request.getfixturevalue("cli_server")
    shutil.rmtree(server.folder / "models", ignore_errors=True)
    monkeypatch.setenv("SVMSERVE_ADMIN_KEY", KEY)
    return lambda *arguments, **expected: svmserve(*arguments, "--url", server.url, **expected)


@pytest.fixture
def fruit(tmp_path):
    """Sixty rows in which weights under 5 are plums and those over 5 are pears."""
    random = np.random.default_rng(0)
    lines = ["id,weight,width,kind"]
    for row in range(60):
        weight = random.uniform(6, 9) if row % 2 else random.uniform(1, 4)
        lines.append(f"f{row},{weight:.3f},{random.uniform(1, 2):.3f},{'pear' if row % 2 else 'plum'}")
    (tmp_path / "fruit.csv").write_text("\n".join(lines) + "\n")
    return "fruit.csv"
