"""What uvicorn's HTTP/1.1 protocol leaves open: silent callers, endless headers, and offers to change protocol."""

import asyncio

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from svmserve.api.gateway import Gateway

MAX_HEAD_BYTES = 64 * 1024
# A connection is looked at this many times within the limit on silence, so no request has to set a timer.
CHECKS = 4


class GuardedProtocol(HttpToolsProtocol):
    app: Gateway
    _reads = 0
    _head_bytes: int | None = None
    """What has arrived of the headers since the read that began them. None outside the headers."""
    _in_message = False
    _declining = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._interval = self.app.service.settings.silence_seconds / CHECKS
        self._watchdog = self.loop.call_later(self._interval, self._check_silence, None, 0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._reads += 1
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        while data:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserError:
                return self.refuse(400, "the request is not valid HTTP/1.1")
            except httptools.HttpParserUpgrade as upgrade:
                if not self._declining:
                    return self.refuse(400, "this server is no proxy")
                data = self._without_upgrade() + data[upgrade.args[0] :]
        if self._head_bytes and self._head_bytes > MAX_HEAD_BYTES:
            self.refuse(431, f"the request's address and headers are over the limit of {MAX_HEAD_BYTES:,} bytes")
        return None

    def on_message_begin(self) -> None:
        self._head_bytes, self._in_message = 0, True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._declining = self.parser.should_upgrade() and self.parser.get_method() != b"CONNECT"
        if not self._declining:
            self.begin_request()

    def on_message_complete(self) -> None:
        self._in_message = False
        if not self._declining:
            self.end_request()

    def begin_request(self) -> None:
        super().on_headers_complete()

    def end_request(self) -> None:
        super().on_message_complete()

    def refuse(self, status: int, reason: str) -> None:
        head = b"content-type: text/plain\r\ncontent-length: %d\r\nconnection: close\r\n\r\n" % len(reason)
        self.transport.write(STATUS_LINE[status] + head + reason.encode())
        self.transport.close()

    def _without_upgrade(self) -> bytes:
        """The request's head as if it made no offer, for a new parser.

        A server may ignore `Upgrade` (RFC 9110, 7.8), but the parser takes what follows it for the new protocol.
        """
        line = b"%b %b HTTP/%b\r\n" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        return b"".join([line, *(b"%b: %b\r\n" % field for field in self.headers if field[0] != b"upgrade"), b"\r\n"])

    def _check_silence(self, before: tuple[int, int] | None, quiet: int) -> None:
        progress = self._reads, self.transport.get_write_buffer_size()
        quiet = quiet + 1 if progress == before and self._callers_turn() else 0
        if quiet < CHECKS:
            self._watchdog = self.loop.call_later(self._interval, self._check_silence, progress, quiet)
            return
        answered = self.cycle is not None and self.cycle.response_started and self.cycle.scope is self.scope
        if self._in_message and not answered and not self.transport.is_closing():
            self.refuse(408, f"the request stopped for {self._interval * CHECKS:g} seconds before it was whole")
        # Closing would wait for the caller to read what is unsent.
        if self.transport.get_write_buffer_size() or not self.transport.is_closing():
            self.transport.abort()

    def _callers_turn(self) -> bool:
        """Whether the server is waiting for the caller to read, or to send what it has begun or has connected for."""
        if self.transport.get_write_buffer_size():
            return True
        if self.cycle is not None and not self.cycle.response_complete:
            reading = self.cycle.more_body and not self.cycle.waiting_for_100_continue
            return reading and not self.flow.read_paused
        return self._in_message or self.timeout_keep_alive_task is None
