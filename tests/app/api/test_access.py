import asyncio
import re

import httpx
import pytest

from svmserve.main import create_app
from svmserve.settings import Settings
from tests.app.api.samples import log_lines, naming_model, refusal
from tests.servers import eventually, serve

API_KEY, ADMIN_KEY = "scoring-secret", "admin-secret"
OPEN = {"/health", "/ready", "/v2/health/live", "/v2/health/ready"}
SCORING = {"/predict", "/decision_function", "/predict_proba", "/explain", "/metrics", "/models/{name}/openapi.json"}


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("locked"), trainer=False, api_key=API_KEY, admin_key=ADMIN_KEY) as running:
        running.upload("one", naming_model(1))
        yield running


def from_peer(address, folder, path="/models", headers=None, method="GET", **settings):
    """A socket on loopback cannot have another machine's address, so this calls the application itself."""

    async def call():
        transport = httpx.ASGITransport(create_app(Settings(models=str(folder), **settings)), client=(address, 5000))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await client.request(method, path, headers=headers)

    return asyncio.run(call())


@pytest.mark.parametrize(
    ("address", "status"),
    [("127.0.0.1", 200), ("::1", 200), ("::ffff:127.0.0.1", 200), ("172.17.0.1", 403), ("::ffff:10.0.0.1", 403)],
)
def test_with_no_key_only_loopback_peers_are_served(tmp_path, address, status):
    assert from_peer(address, tmp_path).status_code == status
    assert from_peer(address, tmp_path, "/health").status_code == 200


def test_another_machine_needs_a_key_or_a_gateway(tmp_path):
    assert "SVMSERVE_ADMIN_KEY" in refusal(from_peer("10.0.0.7", tmp_path), 403)
    assert from_peer("10.0.0.7", tmp_path, auth="off").status_code == 200
    assert from_peer("10.0.0.7", tmp_path, headers={"Authorization": "Bearer k"}, admin_key="k").status_code == 200


def test_with_no_key_only_an_origin_that_is_named_is_served(tmp_path):
    page = {"Origin": "https://app.example.com"}
    assert from_peer("127.0.0.1", tmp_path, headers=page, cors_origins=page["Origin"]).status_code == 200
    for origins in ("", "*", "https://other.example.com"):
        refusal(from_peer("127.0.0.1", tmp_path, headers=page, cors_origins=origins), 403)
    refusal(from_peer("10.0.0.7", tmp_path, headers=page, cors_origins=page["Origin"]), 403)


@pytest.mark.parametrize(
    ("headers", "settings", "status"),
    [
        ({"Origin": "https://app.example.com"}, {"cors_origins": "https://app.example.com"}, 403),
        ({"Origin": "https://app.example.com"}, {"cors_origins": "https://app.example.com", "auth": "off"}, 404),
        ({"Origin": "https://app.example.com"}, {"cors_origins": "*", "auth": "off"}, 403),
        ({"Origin": "null", "X-Forwarded-Host": ""}, {"auth": "off"}, 403),
        ({"Origin": "http://localhost", "Sec-Fetch-Site": "same-site"}, {"auth": "off"}, 403),
        ({"Origin": "http://ml.example.com", "X-Forwarded-Host": "ml.example.com"}, {"auth": "off"}, 404),
        ({"Origin": "https://ml.example.com", "Sec-Fetch-Site": "same-origin"}, {"auth": "off"}, 404),
        ({}, {"auth": "off"}, 404),
    ],
    ids=str,
)
def test_with_no_key_another_sites_page_changes_nothing(tmp_path, headers, settings, status):
    assert from_peer("127.0.0.1", tmp_path, "/models/absent", headers, "DELETE", **settings).status_code == status


def test_the_api_key_alone_ends_the_trust_in_loopback(tmp_path):
    refusal(from_peer("127.0.0.1", tmp_path, api_key="k"), 401)
    refusal(from_peer("127.0.0.1", tmp_path, headers={"Authorization": "Bearer"}, api_key="k"), 401)
    refusal(from_peer("127.0.0.1", tmp_path, headers={"Authorization": "Bearer k"}, api_key="k"), 403)


@pytest.mark.parametrize(
    ("headers", "word"),
    [
        ({"Host": "rebound.example"}, "Host"),
        ({"Host": "localhost.example:8000"}, "Host"),
        ({"Origin": "https://site.example"}, "Origin"),
        ({"Origin": "http://127.0.0.1:1"}, "Origin"),
        ({"Origin": "null"}, "Origin"),
        ({"X-Forwarded-For": "127.0.0.1"}, "proxy"),
        ({"Forwarded": "for=192.0.2.1"}, "proxy"),
    ],
    ids=str,
)
def test_with_no_key_a_foreign_page_or_a_proxy_is_refused(http, headers, word):
    assert word in refusal(http.post("/predict?model=people", json=[[30, "cook"]], headers=headers), 403)
    assert word in refusal(http.delete("/models/people", headers=headers), 403)
    assert http.get("/ready", headers=headers).status_code == 200


def test_the_servers_own_page_is_served(server):
    host = f"localhost:{server.port}"
    assert server.http.get("/models", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


def test_every_route_asks_for_the_key_that_it_should(locked):
    with locked.client() as nobody, locked.client("wrong") as wrong, locked.client(API_KEY) as scorer:
        paths = nobody.get("/openapi.json").json()["paths"]
        assert len(paths) > 20
        for path, item in paths.items():
            for method, operation in item.items():
                url = re.sub(r"{\w+}", "x", path)
                *strangers, scoring, admin = (
                    client.request(method, url).status_code for client in (nobody, wrong, scorer, locked.http)
                )
                assert strangers == [200 if path in OPEN else 401] * 2, path
                assert (scoring == 403) != (path in OPEN | SCORING or path.startswith("/v2")), path
                assert admin not in (401, 403), path
                assert ("security" in operation) == (path not in OPEN), path
        assert nobody.get("/docs").status_code == nobody.get("/docs/assets/swagger-ui.css").status_code == 200
        assert nobody.get("/models").headers["www-authenticate"] == "Bearer"


def test_a_browser_password_opens_only_the_console(locked):
    with locked.client() as browser:
        assert browser.get("/").headers["www-authenticate"].startswith("Basic")
        assert browser.get("/", auth=("me", ADMIN_KEY)).status_code == 200
        refusal(browser.get("/", auth=("me", API_KEY)), 401)
        refusal(browser.get("/", headers={"Authorization": "Basic !"}), 401)
        for method, path in [("GET", "/support_vectors"), ("DELETE", "/models/one"), ("POST", "/predict")]:
            refusal(browser.request(method, path, auth=("me", ADMIN_KEY)), 401)


def test_a_password_opens_the_api_only_to_the_consoles_own_script(locked):
    def ask(password, **headers):
        auth = password and ("me", password)
        return browser.get("/models", auth=auth, headers={"X-Svmserve-Console": "1"} | headers)

    with locked.client() as browser:
        assert ask(ADMIN_KEY).status_code == ask(ADMIN_KEY, Origin=locked.url).status_code == 200
        refusal(ask(API_KEY), 401)
        refusal(ask(ADMIN_KEY, Origin="http://127.0.0.1:1"), 401)
        refusal(ask(ADMIN_KEY, **{"Sec-Fetch-Site": "same-site"}), 401)
        assert ask(None).headers["www-authenticate"].startswith("Basic")
        assert ask("changed").headers["www-authenticate"] == "Bearer"


def test_the_log_has_request_ids_and_neither_keys_nor_rows(locked):
    locked.http.post("/predict", json=[["private-cell"]], params={"key": ADMIN_KEY})
    locked.http.post("/predict", json=[["private-cell"]])
    answer = locked.http.post("/predict", json=[[0.123456], [5]], headers={"X-Request-ID": "trace-9"})
    assert answer.headers["x-request-id"] == "trace-9"
    line = eventually(lambda: [line for line in log_lines(locked) if line.get("request_id") == "trace-9"])[0]
    assert [line[key] for key in ("route", "status", "model", "version", "rows")] == ["/predict", 200, "one", 1, 2]
    assert not re.search(f"{ADMIN_KEY}|{API_KEY}|private-cell|0.123456", locked.log.read_text())
    assert locked.http.get("/health", headers={"X-Request-ID": '" <x>'}).headers["x-request-id"] != '" <x>'
