"""What the REST service assumes of uvicorn's server, whose loop and signals it overrides."""

import asyncio
import signal
import socket

from longline.rest.service import serve_http


def test_the_server_idles_quietly_leaves_signals_alone_and_finishes_its_request(monkeypatch):
    sleep, naps = asyncio.sleep, []
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: naps.append(seconds) or sleep(seconds))

    async def main(listener):
        has_begun, handler = asyncio.Event(), signal.getsignal(signal.SIGTERM)

        async def app(scope, receive, send):
            has_begun.set()
            await sleep(1)  # Longer than the server takes to notice that it is to stop.
            await send({"type": "http.response.start", "status": 204})
            await send({"type": "http.response.body"})

        serving = asyncio.create_task(serve_http(app, listener))
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        await sleep(1)
        assert 0 < len(naps) <= 3
        assert signal.getsignal(signal.SIGTERM) is handler
        writer.write(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        await has_begun.wait()
        serving.cancel()
        answer = await reader.read()
        writer.close()
        await asyncio.wait([serving], timeout=10)
        assert serving.cancelled()
        return answer

    with socket.create_server(("127.0.0.1", 0)) as listener:
        answer = asyncio.run(main(listener))

    assert answer.startswith(b"HTTP/1.1 204")
    assert b"\r\ndate: " in answer
