import json
import re
from pathlib import Path

import pytest
from pydantic import ValidationError

from svmserve.settings import Settings


def test_variables_are_read_with_units_and_an_empty_key_is_no_key(monkeypatch):
    variables = {"MAX_BODY_BYTES": "2MiB", "API_KEY": "", "ROOT_PATH": "svm/", "PORT": "tcp://127.0.0.1:80"}
    for name, value in variables.items():
        monkeypatch.setenv(f"SVMSERVE_{name}", value)
    settings = Settings()
    assert (settings.max_body_bytes, settings.api_key, settings.root_path) == (2 * 2**20, None, "/svm")


def test_a_key_is_taken_without_the_line_break_of_its_file():
    assert Settings(admin_key="secret\n").admin_key.get_secret_value() == "secret"
    with pytest.raises(ValidationError, match="only blanks"):
        Settings(api_key=" \n")


def test_by_default_a_fit_gets_a_fair_share_and_silence_ends_within_a_minute():
    assert Settings().job_priority == "normal"
    assert 1.25 * Settings().silence_seconds <= 60


def test_secrets_stay_out_of_messages():
    settings = Settings(admin_key="hunter2", database_url="postgresql://user:hunter3@db/jobs")
    assert "hunter" not in repr(settings)
    assert b"hunter2" not in settings.for_child()
    with pytest.raises(ValidationError, match="expected sqlite") as refusal:
        Settings(database_url="mysql://user:hunter2@db/jobs")
    assert "hunter2" not in str(refusal.value)


def test_a_child_gets_the_same_settings():
    settings = Settings(models="s3://bucket/models", job_memory_bytes="1GiB", worker_timeout=2.5)
    assert Settings(**json.loads(settings.for_child())) == settings


def test_an_unknown_kind_of_store_is_not_taken_for_a_folder():
    with pytest.raises(ValidationError, match="expected a folder or s3"):
        Settings(models="gs://bucket")


def test_the_manual_lists_exactly_the_settings():
    page = (Path(__file__).parents[2] / "docs/deployment.md").read_text()
    listed = re.findall(r"^\| `SVMSERVE_(\w+)`", page, re.MULTILINE)
    assert sorted(listed) == sorted(name.upper() for name in Settings.model_fields)
