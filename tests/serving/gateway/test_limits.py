"""Who may call, and the end of requests that are too large, too slow or abandoned."""

import json
import stat

import pytest

from verdigris.core.errors import InputError
from verdigris.core.settings.serving import ServeSettings, UpstreamSettings
from verdigris.serving.api.access import read_access
from verdigris.serving.api.listening import bind

CHAT, JSON = "/v1/chat/completions", {"Content-Type": "application/json"}


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def test_malformed_requests_are_told_why(site, vllm):
    caller = site.serve()
    nested = json.loads('{"a":' * 70 + "1" + "}" * 70)
    for given, said in [
        ({"messages": []}, '"messages" must be'),
        ({"messages": "Hello"}, '"messages" must be'),
        ({"messages": [{"content": "Hello"}]}, '"messages" must be'),
        ({"messages": [{"role": "wizard", "content": "Hello"}]}, "unknown role"),
        ({"messages": [{"role": "human", "content": "Hello"}]}, "unknown role"),
        ({"messages": [{"role": "user", "content": 3}]}, '"content" must be'),
        ({"messages": [{"role": "user", "content": [{"type": "text", "text": 3}]}]}, "content"),
        ({"metadata": {"field": "mathematic"}}, 'Did you mean "mathematics"'),
        ({"metadata": []}, '"metadata" must be'),
        ({"metadata": {"tests": [3]}}, '"tests"'),
        ({"user": "x" * 513}, "at most 512"),
        ({"stream": "yes"}, '"stream"'),
        ({"n": 10**6}, '"n"'),
        ({"tools": 3}, '"tools"'),
        ({"tools": [nested]}, "nested over 64"),
        ({"response_format": {"json_schema": {"schema": json.dumps(nested)}}}, '"json_schema"'),
        ({"tools": json.dumps([nested])}, '"tools"'),
    ]:
        refused = caller.post(**given)
        assert refused.status_code == 400 and said in refused.json()["error"]["message"], given
    for body in (b"", b"{", b"[]", b"\xff", b"[" * 10**6, b'{"messages": "\\ud800"}', b'{"n": NaN}'):
        refused = caller.http.post(CHAT, content=body, headers=JSON)
        assert (refused.status_code, refused.json()["error"]["type"]) == (400, "invalid_request_error")
    assert (caller.http.get(CHAT).status_code, caller.http.get(CHAT).headers["allow"]) == (405, "POST")
    assert caller.http.head("/health").status_code == 200
    assert "/v1/chat/completions" in caller.http.get("/v1/responses").json()["error"]["message"]
    assert vllm.requests == site.stored() == []


def test_oversized_requests_are_refused_unread(site):
    caller = site.serve(request_megabytes=0.01)
    assert caller.connect(caller.head(10**12)).recv(4096).startswith(b"HTTP/1.1 413")
    assert caller.http.post(CHAT, content=iter([b" " * 4096] * 500), headers=JSON).status_code == 413
    assert caller.feedback("id", correction="x" * 2**20).status_code == 413
    assert caller.connect(b"GET /health HTTP/1.1\r\nX: " + b"x" * 66_000).recv(99).startswith(b"HTTP/1.1 431")
    assert caller.ask().text == "I am base"


def test_slow_senders_are_cut_off_and_slow_answers_are_not(site, vllm, until):
    caller = site.serve(request_seconds=0.3)
    vllm.faults["base"] = "hang"
    patient = caller.begin()
    silent, in_head, in_body = map(caller.connect, (b"", b"POST /v1/chat", caller.head(100) + b"{"))
    refused = caller.connect(caller.head(10**12))
    assert read_all(silent) == b""
    for connection in (in_head, in_body):
        head, _, body = read_all(connection).partition(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 408") and "0.3 seconds" in json.loads(body)["error"]["message"]
    assert read_all(refused).count(b"HTTP/1.1") == 1
    vllm.release.set()
    assert patient.recv(4096).startswith(b"HTTP/1.1 200")
    until(lambda: "verdigris_requests_in_flight 0.0" in caller.http.get("/metrics").text)


def test_a_full_gateway_says_so_and_abandoned_requests_make_room(site, vllm, until):
    caller = site.serve(requests_in_flight=2)
    vllm.faults["base"] = "hang"
    waiting = [caller.begin(), caller.begin(stream=True)]
    until(lambda: len(vllm.requests) == 2)
    full = caller.post()
    assert (full.status_code, full.headers["retry-after"]) == (503, "1")
    assert caller.health()["status"] == "ok" and caller.admin("status").status_code == 200
    for connection in waiting:
        connection.close()
    until(lambda: vllm.abandoned == ["base", "base"])
    vllm.faults.clear()
    assert caller.ask().text == "I am base"


def test_with_no_key_a_web_page_or_a_proxy_is_refused(site, vllm):
    caller = site.serve()
    body = json.dumps({"messages": [{"role": "user", "content": "Hello"}]})
    for headers, status in [
        (JSON | {"Origin": "https://example.com"}, 403),
        (JSON | {"Origin": "null"}, 403),
        (JSON | {"X-Forwarded-For": "192.0.2.1"}, 403),
        (JSON | {"Host": "example.com"}, 403),
        (JSON | {"Host": "127.0.0.1.example.com"}, 403),
        (JSON | {"Host": "[::1"}, 403),
        ({"Content-Type": "text/plain; application/json"}, 415),
        ({}, 415),
        ({"Content-Type": "Application/JSON; charset=utf-8", "Host": "[::1]:80"}, 200),
    ]:
        assert caller.http.post(CHAT, content=body, headers=headers).status_code == status, headers
    assert caller.http.get("/metrics", headers={"Host": "example.com"}).status_code == 403
    assert len(vllm.requests) == 1


def test_a_key_guards_all_but_the_bare_status_and_is_no_admin_token(site, vllm, monkeypatch):
    monkeypatch.setenv("VERDIGRIS_GATEWAY_KEY", "for-clients")
    monkeypatch.setenv("VERDIGRIS_API_KEY", "for-upstream")
    vllm.key = "for-upstream"
    caller = site.serve()
    for wrong in (b"", b"Bearer for-client", b"for-clients", b"Basic for-clients", b"Bearer \xe9"):
        for path in ("/v1/models", "/metrics", "/admin/status"):
            assert caller.http.get(path, headers={"Authorization": wrong}).status_code == 401
    assert caller.post().status_code == caller.feedback("id", rating=1).status_code == 401
    assert caller.health() == {"status": "ok"}
    caller.http.headers.update({"Authorization": "Bearer for-clients", "Host": "gateway.example.com"})
    assert caller.post().status_code == 200 and caller.health() == {"status": "ok", "problems": []}
    assert caller.http.post("/admin/rollback").status_code == 401
    assert caller.admin("status").status_code == 200


def test_the_admin_token_is_private_and_lasts(site, monkeypatch):
    root, settings = site.workspace.root, ServeSettings()
    token = read_access(settings, root).admin_token
    assert len(token) > 40 and stat.S_IMODE((root / "admin.token").stat().st_mode) == 0o600
    assert read_access(settings, root).admin_token == token
    (root / "admin.token").write_text("\n")
    with pytest.raises(InputError, match="empty"):
        read_access(settings, root)
    monkeypatch.setenv("VERDIGRIS_ADMIN_TOKEN", "mine")
    assert read_access(settings, root).admin_token == "mine"
    monkeypatch.setenv("VERDIGRIS_GATEWAY_KEY", "mine")
    with pytest.raises(InputError, match="another key"):
        read_access(settings, root)


def test_an_open_address_needs_a_key_and_a_taken_port_is_named(site, vllm, monkeypatch):
    monkeypatch.setenv("VERDIGRIS_GATEWAY_KEY", " ")
    for host in ("0.0.0.0", "::", "0"):
        with pytest.raises(InputError, match="VERDIGRIS_GATEWAY_KEY"):
            bind(ServeSettings(host=host, port=0))
    with pytest.raises(InputError, match="in use"):
        bind(ServeSettings(port=vllm.port))


@pytest.mark.parametrize(
    "given",
    [{"url": "localhost:8000"}, {"url": "http://me:secret@localhost/v1"}, {"servers": {"adapter-1": {}}}],
)
def test_an_upstream_that_cannot_work_or_would_leak_is_refused(given):
    with pytest.raises(ValueError, match=r"address|get shared|needs a url"):
        UpstreamSettings(**given)
