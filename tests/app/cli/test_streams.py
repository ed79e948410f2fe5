"""Where output goes: files that exist, descriptors, pipes and full disks."""

import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import svmcore
from tests.servers import environment


@pytest.fixture
def stored(svmserve, fruit):
    svmcore.train(fruit, target="kind", kernel="rbf", validation=False).save("fruit.safetensors")
    svmserve("upload", "fruit.safetensors", "-m", "fruit")


def spawn(*arguments, unbuffered="", **options):
    command, env = [sys.executable, "-m", "svmserve", *arguments], environment() | {"PYTHONUNBUFFERED": unbuffered}
    return subprocess.run(command, env=env, stderr=subprocess.PIPE, text=True, check=False, **options)


@pytest.mark.parametrize(
    ("arguments", "unbuffered"), [(["predict", "fruit.csv"], "1"), (["predict", "fruit.csv"], ""), (["models"], "")]
)
def test_output_that_is_cut_short_is_an_error(stored, arguments, unbuffered):
    with open("out", "wb") as out:
        ended = spawn(
            *arguments,
            unbuffered=unbuffered,
            stdout=out,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50)),
        )
    assert (ended.returncode, ended.stderr) == (1, "error: file too large\n")


def test_a_closed_standard_output_is_an_error(stored):
    ended = spawn("predict", "fruit.csv", preexec_fn=lambda: os.close(1))
    assert (ended.returncode, ended.stderr) == (1, "error: standard output is closed: open it, or give --output\n")


def test_a_reader_that_has_left_gets_no_complaint(stored):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        ended = spawn("--version", stdout=pipe)
    assert (ended.returncode, ended.stderr) == (1, "")


def test_a_redirected_descriptor_is_written_to_and_its_file_is_not_replaced(svmserve, stored, fruit):
    expected = "earlier\n" + svmserve("predict", fruit).out * 2
    Path("log").write_text("earlier\n")
    with open("log", "ab") as log:
        svmserve("predict", fruit, "-o", f"/dev/fd/{log.fileno()}")
        spawn("predict", fruit, "-o", "/dev/stdout", stdout=log)
    assert Path("log").read_text() == expected


def test_export_follows_a_link_and_does_not_replace_a_pipe(svmserve, stored):
    Path("link").symlink_to("real")
    assert "svm-scale -r link.range " in svmserve("export", "link", "-m", "fruit").err
    assert Path("link").is_symlink()
    assert Path("real").read_text().startswith("svm_type c_svc")

    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        assert "needs a range file" in svmserve("export", "pipe", "-m", "fruit", status=1).err
        Path("xy.csv").write_text("x,y\n1,a\n5,b\n")
        svmserve("train", "xy.csv", "-m", "line", "--target", "y", "--no-scale")
        svmserve("export", "pipe", "-m", "line")
        assert pipe.read().startswith(b"svm_type c_svc")
    assert "link.range is not for this model" in svmserve("export", "link", "-m", "line").err


@pytest.mark.parametrize("command", [["predict", "fruit.csv", "-o"], ["download"], ["export"]])
def test_a_private_file_stays_private_when_it_is_replaced(svmserve, stored, command):
    (private := Path("private")).touch(0o600)
    svmserve(*command, private, "-m", "fruit")
    assert private.stat().st_size
    assert private.stat().st_mode & 0o777 == 0o600


@contextmanager
def piped(content):
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "wb") as pipe:
            pipe.write(content)
        yield f"/dev/fd/{reading}"


def test_a_pipe_is_read_as_the_file_would_be(anywhere, fruit):
    for _ in range(2):
        with piped(Path(fruit).read_bytes()) as pipe:
            anywhere("train", pipe, "-m", "fruit", "--target", "kind", "--no-validation")
    with piped(Path(fruit).read_bytes()) as pipe:
        assert anywhere("evaluate", pipe, "-v", 1, "-v", 2).out == anywhere("evaluate", fruit, "-v", 1, "-v", 2).out
    Path("titled.csv").write_text("Harvest\n\nweight,width\n8,1.5\n2,\n")
    with piped(Path("titled.csv").read_bytes()) as pipe:
        assert anywhere("predict", pipe, "--scores") == anywhere("predict", "titled.csv", "--scores")
