"""Accepts any mail on loopback, and prints it. The lab's image has no mail server."""

import socketserver


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                print(b"".join(iter(self.rfile.readline, b".\r\n")).decode(), flush=True)
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")


if __name__ == "__main__":
    socketserver.TCPServer(("127.0.0.1", 2525), Handler).serve_forever()
