"""MinIO on loopback, and a proxy before it that fails on demand."""

import configparser
import contextlib
import http.client
import http.server
import os
import socket
import subprocess
import threading

from launch import FETCHED, free_port, wait_until

MINIO = FETCHED / "minio/bin/minio"
KEY_ID, SECRET = "recorder", "a/secret+never=shown"


class Store(contextlib.ExitStack):
    def __init__(self, folder, tls=False):
        import boto3

        super().__init__()
        self.port, self.certificate = free_port(socket.SOCK_STREAM), folder / "public.crt"
        self.endpoint = f"http{'s' * tls}://127.0.0.1:{self.port}"
        if tls:
            command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=store -days 2"
            command += " -addext subjectAltName=IP:127.0.0.1 -keyout private.key -out public.crt"
            subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        settings = {"ROOT_USER": KEY_ID, "ROOT_PASSWORD": SECRET, "BROWSER": "off", "UPDATE": "off"}
        server = subprocess.Popen(
            [MINIO, "server", "--quiet", f"--address=127.0.0.1:{self.port}", "-S", ".", "data"],
            cwd=folder,
            env={"PATH": os.defpath, "HOME": folder}
            | {f"MINIO_{name}": value for name, value in settings.items()},
            stderr=subprocess.DEVNULL,
        )
        self.enter_context(server)
        self.callback(server.kill)
        self.access = {
            "endpoint_url": self.endpoint,
            "region_name": "us-east-1",
            "aws_access_key_id": KEY_ID,
            "aws_secret_access_key": SECRET,
            "verify": str(self.certificate) if tls else None,
        }
        self.client = boto3.client("s3", **self.access)
        wait_until(self.has_started)

    def has_started(self):
        with contextlib.suppress(Exception):
            return self.client.list_buckets()


class Bucket:
    def __init__(self, store, name):
        self.client, self.name = store.client, name
        self.client.create_bucket(Bucket=name)

    def sink(self, key):
        return f"! daqiris3sink part-size={5 << 20} location=s3://{self.name}/{key}"

    def default_sink(self, key):
        return f"! daqiris3sink location=s3://{self.name}/{key}"

    def keys(self):
        found = self.client.list_objects_v2(Bucket=self.name).get("Contents", [])
        return [entry["Key"] for entry in found]

    def read(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def objects(self, prefix=""):
        """The bytes of each by its key, without checkpoints."""
        keys = [key for key in self.keys() if key.startswith(prefix) and ".unfinished/" not in key]
        return {key: self.read(key) for key in keys}

    def write(self, objects):
        for key, data in objects.items():
            self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def saved_size(self, key):
        """The bytes of data that the checkpoint of an unfinished object covers."""
        manifest = configparser.ConfigParser()
        for name in self.keys():
            if name.startswith(f"{key}.unfinished/") and name.endswith("/checkpoint"):
                manifest.read_string(self.read(name).decode())
        return manifest.getint("data", "size", fallback=0)

    def open_uploads(self, key):
        return self.client.list_multipart_uploads(Bucket=self.name, Prefix=key).get("Uploads", [])


class Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def forward(self):
        link = http.client.HTTPConnection("127.0.0.1", self.server.store.port)
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        with contextlib.closing(link):
            link.request(self.command, self.path, self.body, headers)
            answer = link.getresponse()
            return answer.status, answer.read(), answer.getheaders()

    def relay(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.meddle(self)
        self.close_connection = True
        if answer:
            status, body, headers = answer
            self.send_response_only(status)
            for name, value in headers:
                if name not in ("Content-Length", "Transfer-Encoding", "Connection"):
                    self.send_header(name, value)
            self.send_header("Content-Length", len(body))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(body)

    do_HEAD = do_GET = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def proxy(store, meddle):
    """`meddle` gives a request's answer, or None to hang up. This gives the endpoint."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.store, server.meddle = store, meddle
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"endpoint=http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def refusal(status, code):
    return status, f"<Error><Code>{code}</Code><Message>As asked</Message></Error>".encode(), []
