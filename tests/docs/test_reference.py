"""Links lead somewhere, and the reference names all that the code offers."""

import inspect
import re

import pytest
import typer

from svmcore.model import Model
from svmcore.report import Report
from svmcore.spec import TrainSpec
from svmserve import Client
from svmserve.cli import _application
from svmserve.main import app
from svmserve.settings import Settings
from tests.docs.pages import PAGES, ROOT, prose


def page(name):
    return (ROOT / "docs" / name).read_text()


def quoted(name):
    """The words that a page sets as code."""
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`]+)`", prose(page(name))))))


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda path: path.stem)
def test_every_link_leads_to_a_file_and_a_heading(path):
    broken = []
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(path.read_text())):
        target = path.parent / file if file else path
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text()))
    assert linked == {path.name for path in ROOT.glob("docs/*.md")}


def test_every_training_option_and_field_of_the_report():
    assert {*TrainSpec.model_fields, *Report.model_fields} - quoted("training.md") == set()


def test_exactly_the_settings():
    listed = re.findall(r"^\| `SVMSERVE_(\w+)`", page("deployment.md"), re.MULTILINE)
    assert sorted(listed) == sorted(name.upper() for name in Settings.model_fields)


def test_every_route_and_its_parameters():
    def shape(route):
        return re.sub(r"\{\w+\}", "{}", route)

    listed = set(map(shape, re.findall(r"`((?:GET|PUT|POST|DELETE) /[^`?]*)", page("http.md"))))
    routes, parameters = set(), set()
    for path, operations in app.openapi()["paths"].items():
        # The page says once that each of these may also name a version.
        path = re.sub(r"^(/v2/.*)/versions/\{\w+\}", r"\1", path)
        for method, operation in operations.items():
            routes.add(shape(f"{method.upper()} {path}"))
            parameters |= {one["name"] for one in operation.get("parameters", ()) if one.get("in") != "path"}
    assert routes - listed == set()
    assert parameters - quoted("http.md") == set()


def test_every_command_and_flag():
    commands = typer.main.get_command(_application("")).commands
    assert set(commands) == set(re.findall(r"^\| `(\w+)[^`]*` \|", page("cli.md").split("## train")[0], re.MULTILINE))
    own = [one for command in commands.values() for one in command.params if one.name not in TrainSpec.model_fields]
    flags = [{*one.opts, *one.secondary_opts} for one in own if one.param_type_name == "option"]
    assert [names for names in flags if not names & quoted("cli.md")] == []


def test_every_make_target():
    targets = re.search(r"^\.PHONY: (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1].split()
    assert set(targets) == set(re.findall(r"`make ([\w-]+)`", page("cli.md")))


def test_every_method_of_the_client_and_of_a_model():
    methods = {name for owner in (Client, Model) for name, _ in inspect.getmembers(owner, inspect.isfunction)}
    for_the_service = {"check_interval", "describe", "explanation_of", "intervals_of", "predicted_beside", "width"}
    assert {name for name in methods if name[0] != "_"} - for_the_service - quoted("python.md") == set()
