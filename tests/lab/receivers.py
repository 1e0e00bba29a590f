"""Stand-ins for Discord, Slack, Matrix and a heartbeat, which enforce the documented limits.

Run with a port, it prints each message that it accepts as one line of JSON.
"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MATRIX = r"/_matrix/client/v3/rooms/%21room%3Aexample.org/send/m.room.message/(\w+)"


class Receivers(ThreadingHTTPServer):
    def __init__(self, port, accept):
        super().__init__(("127.0.0.1", port), Handler)
        self.accept, self.transactions = accept, set()
        self.refusals, self.throttled = [], set()


def discord(body):
    embeds = body.get("embeds", [])
    sizes = [(len(embed.get("title", "")), len(embed.get("description", ""))) for embed in embeds]
    assert len(body.get("content") or "") <= 2000 and 1 <= len(embeds) <= 10
    assert all(title <= 256 and text <= 4096 for title, text in sizes)
    assert sum(map(sum, sizes)) <= 6000
    assert "@" not in (body.get("content") or ""), "only content can mention anybody"
    return f"{embeds[0]['title']}\n{embeds[0]['description']}"


def slack(body):
    (attachment,) = body["attachments"]
    assert len(attachment["text"]) <= 4000 and "<" not in attachment["text"]
    return f"{attachment['title']}\n{attachment['text']}"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        service = self.path.split("/")[1].strip("_")
        if service in self.server.throttled:
            self.server.throttled.remove(service)
            return self.answer(429)
        try:
            text = self.read(service, data)
        except (AssertionError, KeyError, TypeError, ValueError) as error:
            self.server.refusals.append((service, repr(error)))
            return self.answer(400)
        if text is not None:
            self.server.accept(service, text)
        return self.answer(200)

    do_PUT = do_POST

    def read(self, service, data):
        body = json.loads(data)
        if service != "matrix":
            return {"discord": discord, "slack": slack, "heartbeat": str}[service](body)
        assert self.command == "PUT" and self.headers["Authorization"] == "Bearer syt_token"
        assert len(data) < 65_536 and body["m.mentions"] == {}
        transaction = re.fullmatch(MATRIX, self.path)[1]
        is_new = transaction not in self.server.transactions
        self.server.transactions.add(transaction)
        return body["body"] if is_new else None

    def answer(self, status):
        self.send_response(status)
        self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    Receivers(int(sys.argv[1]), lambda *said: print(json.dumps(said), flush=True)).serve_forever()
