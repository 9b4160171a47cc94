"""Puts TLS and host names in front of an S3 server on loopback.

usage: tls_front.py STORE_PORT DIRECTORY

It is an HTTPS proxy that answers every tunnel itself, so no name is ever looked up. In the directory it writes
`authority.pem`, which vouches for `store.test` and the names below it, and a line per request to `requests`. It prints
its port, and ends when its input does.

Google's XML API is S3's, but for a bearer token in place of the signature. So a token is checked against the key that
is written to `account.pem`, and the request is passed on as an anonymous one.
"""

import base64
import http.client
import http.server
import os
import ssl
import subprocess
import sys
import tempfile
import threading

STORE_PORT = int(sys.argv[1])
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)


def openssl(arguments: str, given: bytes = b"") -> None:
    subprocess.run(["openssl", *arguments.split()], input=given, check=True, capture_output=True)


def make_keys() -> None:
    certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    openssl(f"{certificate} -subj /CN=authority -keyout authority.key -out authority.pem")
    openssl(
        f"{certificate} -subj /CN=store -keyout store.key -out store.pem -CA authority.pem -CAkey authority.key"
        " -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:store.test,DNS:*.store.test"
    )
    openssl("genpkey -algorithm RSA -out account.pem")
    openssl("genpkey -algorithm RSA -out stranger.pem")
    TLS.load_cert_chain("store.pem", "store.key")


def is_the_accounts(token: str) -> bool:
    claims, _, signature = token.rpartition(".")
    with tempfile.NamedTemporaryFile(dir=".") as file:
        file.write(base64.urlsafe_b64decode(signature + "=="))
        file.flush()
        try:
            openssl(f"dgst -sha256 -prverify account.pem -signature {os.path.basename(file.name)}", claims.encode())
        except subprocess.CalledProcessError:
            return False
    return True


class Front(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_CONNECT(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.request = TLS.wrap_socket(self.request, server_side=True)
        self.setup()
        self.close_connection = False

    def forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with open("requests", "a") as log:
            print(self.command, self.headers["Host"] + self.path, file=log)
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        if scheme == "Bearer" and is_the_accounts(token):
            del self.headers["Authorization"]
        elif not scheme.startswith("AWS4"):
            self.send_error(401)
            return
        store = http.client.HTTPConnection("127.0.0.1", STORE_PORT)
        store.request(self.command, self.path, body, dict(self.headers))
        answer = store.getresponse()
        contents = answer.read()
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() not in ("content-length", "transfer-encoding"):
                self.send_header(name, value)
        self.send_header("Content-Length", answer.getheader("Content-Length", str(len(contents))))
        self.end_headers()
        self.wfile.write(contents)
        store.close()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


def main() -> None:
    os.chdir(sys.argv[2])
    make_keys()
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Front)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()


main()
