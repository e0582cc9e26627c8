#!/usr/bin/python3
"""Runs in each guest: takes commands from the host over a virtio serial port, one JSON object a line."""

import json
import os
import subprocess
import tempfile
import threading
import time
from typing import Any

PORT = "/dev/virtio-ports/agent"
while not os.path.exists(PORT):
    time.sleep(0.1)
port = os.open(PORT, os.O_RDWR)
sending = threading.Lock()


def send(message: dict[str, Any]) -> None:
    data = json.dumps(message).encode() + b"\n"
    with sending:
        while data:
            data = data[os.write(port, data):]


def serve(request: dict[str, Any]) -> None:
    # Files, not pipes, so that a command may leave processes in the background.
    with tempfile.TemporaryFile(dir="/run") as given, tempfile.TemporaryFile(dir="/run") as output:
        given.write(request["input"].encode())
        given.seek(0)
        status = subprocess.call(request["argv"], stdin=given, stdout=output, stderr=output, start_new_session=True)
        output.seek(0)
        send({"id": request["id"], "status": status, "output": output.read().decode(errors="replace")})


send({"id": 0})
for line in os.fdopen(port, "rb", closefd=False):
    threading.Thread(target=serve, args=(json.loads(line),), daemon=True).start()
