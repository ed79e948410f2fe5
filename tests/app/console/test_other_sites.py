"""A page on a second origin, in a browser that is signed in to the console or needs no key."""

import json
import re

import pytest
from playwright.sync_api import expect

import svmcore
from tests.app.console.browsing import KEY, REBOUND, confirm, press

ROWS = json.dumps({"instances": [[1], [5]], "targets": ["no", "yes"], "note": "="})

# Every way that a page has of sending a request. Each form goes to a frame, whose load is the server's answer.
REQUESTS = """async ([home, name, rows, credentials]) => {
    const model = `${home}/models/${name}`, train = `${home}/train?model=${name}&promote=true&force=true`;
    const changes = [
        ["POST", train, rows], ["POST", `${model}/rollback`], ["PUT", `${model}/aliases/live`, '{"version": 1}'],
        ["PUT", `${model}/canary`, '{"version": 1, "share": 1}'], ["DELETE", `${model}/versions/1`], ["DELETE", model],
    ];
    const ways = [{mode: "no-cors"}, {mode: "no-cors", referrerPolicy: "no-referrer"}, {}];
    ways.push({headers: {"X-Svmserve-Console": "1"}});
    // A listed origin's preflight passes only without credentials, and a password travels only with them.
    const sent = ([method, url, body]) => ways.map((way) => fetch(url, {method, body, credentials, ...way}));
    await Promise.allSettled(changes.flatMap(sent));
    const made = (tag, properties) => Object.assign(document.createElement(tag), properties);
    for (const url of [train, `${model}/rollback`]) {
        const frame = made("iframe", {name: url});
        const form = made("form", {method: "post", action: url, target: url, enctype: "text/plain"});
        const [before, after] = rows.split("=");
        form.append(made("input", {name: before, value: after}));
        document.body.append(frame, form);
        await new Promise((resume) => { frame.onload = resume; form.submit(); });
    }
}"""
FRAME = """(src) => new Promise((onload) => {
    document.body.append(Object.assign(document.createElement("iframe"), {src, onload}));
})"""


@pytest.fixture(params=["keyed", "keyless"])
def server(browser, request):
    return request.getfixturevalue(request.param)


def test_another_site_can_neither_change_nor_frame_anything(browser, server, elsewhere):
    for _ in range(2):
        server.upload("guarded", svmcore.train([[1], [5]], ["no", "yes"]), promote=True)

    def state():
        return server.http.get("/models/guarded").json(), server.http.get("/jobs?model=guarded").json()

    before = state()
    with browser.new_context(http_credentials={"username": "me", "password": KEY, "origin": server.url}) as context:
        ours, theirs, statuses = context.new_page(), context.new_page(), []
        ours.goto(server.home + "/")
        theirs.on("response", lambda got: got.request.method == "POST" and statuses.append(got.status))
        # The first differs only in its port, and is listed in SVMSERVE_CORS_ORIGINS.
        for host in ("127.0.0.1", "localhost"):
            theirs.goto(f"http://{host}:{elsewhere}/")
            for path in ("/", "/console/models/guarded", "/docs", "/models/guarded/docs"):
                theirs.evaluate(FRAME, server.home + path)
            assert len(frames := theirs.main_frame.child_frames) == 4
            assert all(one.url.startswith("chrome-error:") for one in frames)
            statuses.clear()
            theirs.evaluate(REQUESTS, [server.home, "guarded", ROWS, "include" if server.key else "omit"])
            assert set(statuses) == {401 if server.key else 403}
            assert state() == before

        ours.goto(server.home + "/console/models/guarded")
        press(ours, "Roll back")
        confirm(ours, "Roll back")
        assert state()[0]["aliases"] == {"live": 1}


def test_a_name_that_is_rebound_to_this_machine_opens_nothing(browser, keyless):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(keyless.home.replace("127.0.0.1", REBOUND) + "/health")
        ask = "async ([url, method]) => (await fetch(url, {method, headers: {'X-Svmserve-Console': '1'}})).status"
        for path, method in (("/", "GET"), ("/models/iris", "DELETE")):
            assert page.evaluate(ask, [path, method]) == 403


def test_the_policy_stops_markup_that_got_into_a_page(browser, keyless):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(keyless.home + "/")
        page.evaluate(
            """(markup) => {
                addEventListener("securitypolicyviolation", (one) => document.title += ` ${one.effectiveDirective}`);
                document.body.append(document.createRange().createContextualFragment(markup));
            }""",
            '<script>document.title = "ran"</script><script src="/health"></script><p style="color: red">',
        )
        for stopped in ("script-src-elem.*script-src-elem", "style-src-attr"):
            expect(page).to_have_title(re.compile(f"^Models.*{stopped}"))
