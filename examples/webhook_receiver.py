"""Print each crawl that finishes: WEBHOOK_SECRET=whsec_... python examples/webhook_receiver.py PORT

It needs `pip install standardwebhooks`.
"""

import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

verifier = Webhook(os.environ["WEBHOOK_SECRET"])
seen = set()


class Receiver(BaseHTTPRequestHandler):
    timeout = 5

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            finished = verifier.verify(body, dict(self.headers))
        except WebhookVerificationError:
            return self.send_error(401)
        if self.headers["webhook-id"] not in seen:  # A message can come twice.
            seen.add(self.headers["webhook-id"])
            print(finished["crawlid"], finished["reason"], finished["pages"], flush=True)
        self.send_response(204)
        return self.end_headers()


server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Receiver)
print(f"Listening on http://127.0.0.1:{server.server_port}/", flush=True)
server.serve_forever()
