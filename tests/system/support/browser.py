"""Headless Chromium, driven through its DevTools pipe. It can reach only 127.0.0.1."""

import base64
import json
import os
import shutil
import signal
import socket
import subprocess

import pytest
from launch import PATIENCE

OPTIONS = [
    *("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
]


class Browser:
    def __init__(self, folder):
        if not shutil.which("chromium"):
            pytest.skip("there is no Chromium")
        self.pipe, theirs = socket.socketpair()
        self.pipe.settimeout(PATIENCE)
        self.unread, self.session, self.complaints = b"", {}, []
        # It reads commands from descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&0 </dev/null', "-", *OPTIONS]
        with theirs:
            self.process = subprocess.Popen(
                [*command, f"--user-data-dir={folder}"], stdin=theirs, start_new_session=True
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.pipe.close()

    def receive(self):
        while b"\0" not in self.unread:
            more = self.pipe.recv(1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, **parameters):
        request = {"id": 1, "method": method, "params": parameters} | self.session
        self.pipe.sendall(json.dumps(request).encode() + b"\0")
        while "id" not in (message := self.receive()):
            if message["method"] in ("Runtime.exceptionThrown", "Log.entryAdded"):
                self.complaints.append(message["params"])
        assert "result" in message, message
        return message["result"]

    def open(self, url):
        """In a new tab. From then on, `complaints` has its exceptions and what it logs."""
        self.session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        self.complaints = []
        self.call("Runtime.enable")
        self.call("Log.enable")
        self.call("Page.navigate", url=url)

    def evaluate(self, script):
        return self.call("Runtime.evaluate", expression=script, returnByValue=True)["result"].get(
            "value"
        )

    def text(self, selector):
        return self.evaluate(f"document.querySelector('{selector}')?.textContent") or ""

    def canvas(self, selector):
        """As a PNG file."""
        url = self.evaluate(f"document.querySelector('{selector}').toDataURL()")
        return base64.b64decode(url.partition(",")[2])
