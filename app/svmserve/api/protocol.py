"""uvicorn's HTTP/1.1 protocol, with a short cut for small scoring requests.

For each request uvicorn starts a task and passes messages through it, which takes longer than scoring a row. Here
a small POST is held until it is whole, and the gateway answers it on the spot if it can do so without waiting.
Every other request goes uvicorn's own way, into the same gateway.
"""

from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from svmserve.api.call import DRAWN_KEY
from svmserve.api.connections import GuardedProtocol
from svmserve.scoring.effort import QUICK_BYTES


class EagerProtocol(GuardedProtocol):
    _held: list[bytes] | None = None
    _unsent = b""

    def begin_request(self) -> None:
        self._fields = fields = dict(self.headers)
        parser = self.parser
        # An answer given earlier in this same read has started the idle timer, which must not cut this request off.
        self._unset_keepalive_if_required()
        if (
            parser.get_method() == b"POST"
            and 0 < int(fields.get(b"content-length", 0)) <= QUICK_BYTES
            and parser.get_http_version() == "1.1"
            and parser.should_keep_alive()
            and not (self.expect_100_continue or self.flow.write_paused)
            and (self.cycle is None or self.cycle.response_complete)
        ):
            self._held = []
        else:
            super().begin_request()

    def on_body(self, body: bytes) -> None:
        if self._held is None:
            super().on_body(body)
        else:
            self._held.append(body)

    def end_request(self) -> None:
        if self._held is None or not self._answered(b"".join(self._held)):
            self._release()
            super().end_request()

    def refuse(self, status: int, reason: str) -> None:
        self._send()
        super().refuse(status, reason)

    def shutdown(self) -> None:
        self._send()
        self._release()  # so that a request under way is seen, and finished
        super().shutdown()

    def _answered(self, body: bytes) -> bool:
        path, _, query = self.url.partition(b"?")
        scope = {"method": "POST", "path": path.decode("latin-1"), "query_string": query, "client": self.client}
        if b"%" in path or b"#" in self.url or (response := self.app.answer_now(scope, self._fields, body)) is None:
            if DRAWN_KEY in scope:
                self.scope[DRAWN_KEY] = scope[DRAWN_KEY]  # type: ignore[literal-required]
            return False
        self._held = None
        lines = [b"%b: %b\r\n" % header for header in self.server_state.default_headers + response.raw_headers]
        # Sent once every connection that is ready has been read: writes in a burst wake their readers far less often.
        self.loop.call_soon(self._send)
        self._unsent += b"".join([STATUS_LINE[response.status_code], *lines, b"\r\n", response.body])
        self.on_response_complete()
        return True

    def _send(self) -> None:
        unsent, self._unsent = self._unsent, b""
        if unsent and not self.transport.is_closing():
            self.transport.write(unsent)

    def _release(self) -> None:
        held, self._held = self._held, None
        if held is not None:
            super().begin_request()
            super().on_body(b"".join(held))
