"""A wheel, and an install from git, each do the main job from another folder."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.servers import Server

ROOT = Path(__file__).parents[1]
QUICK = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]


def run(*command, **options):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of this checkout as it stands."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("app", "svmcore"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    run(*git, "init"), run(*git, "add", "."), run(*git, "commit", "--message", "Test")
    return folder


def install(folder, requirement):
    """A venv with only svmserve of its own. It borrows the dependencies, but not this checkout, from ours."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    run(folder / "bin" / "python", "-m", "pip", "install", *QUICK, "--ignore-installed", requirement)
    return packages


def reuse_compiled_code(packages):
    """Numba trusts a cache whose source has the size and time that it recorded, and compiling takes half a minute."""
    for root, package in ((ROOT / "app", "svmserve"), (ROOT, "svmcore")):
        for cache in root.glob(f"{package}/**/*.nb[ic]"):
            (target := packages / cache.relative_to(root)).parent.mkdir(exist_ok=True)
            shutil.copy(cache, target)
        for source in packages.glob(f"{package}/**/*.py"):
            shutil.copystat(root / source.relative_to(packages), source)


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_trains_serves_and_reports_from_another_folder(repository, tmp_path, way):
    if way == "wheel":
        run(sys.executable, "-m", "pip", "wheel", *QUICK, "--wheel-dir", tmp_path, repository)
    packages = install(tmp_path / "venv", next(tmp_path.glob("*.whl"), f"git+{repository.as_uri()}"))
    reuse_compiled_code(packages)
    programs, server = tmp_path / "venv" / "bin", Server(tmp_path / "elsewhere")
    server.env.pop("PYTHONPATH", None)
    probe = "import svmserve, svmcore; print(svmserve.__file__, svmcore.__file__)"
    where = run(programs / "python", "-c", probe, cwd=tmp_path, env=server.env)
    assert all(Path(file).is_relative_to(packages) for file in where.split())
    assert {path.name for path in packages.iterdir() if (path / "__init__.py").exists()} == {"svmcore", "svmserve"}

    # `app` is the usual name of a user's own package.
    (server.folder / "app").mkdir(parents=True)
    (server.folder / "app" / "__init__.py").write_text("raise SystemExit('the wrong app')")
    (server.folder / "rows.csv").write_text("size,kind\n" + "1,small\n2,small\n8,large\n9,large\n" * 10)
    server.command = [programs / "svmserve", "serve", "--port", str(server.port)]
    server.start()
    try:
        server.train("sizes", server.folder / "rows.csv", target="kind")
        answer = server.http.post("/predict", json={"instances": [{"size": 1.5}, {"size": 8.5}]}).json()
        assert answer["predictions"] == ["small", "large"]
        assert 'id="boundary"' in server.http.get("/console/models/sizes/versions/1").text
        assert server.http.get("/docs/assets/swagger-ui.css").status_code == 200
    finally:
        assert server.stop() == 0
    scored = run(programs / "svmserve", "predict", "rows.csv", cwd=server.folder, env=server.env)
    assert scored.split()[:5] == ["prediction", "small", "small", "large", "large"]
