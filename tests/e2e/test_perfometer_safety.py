# SPDX-License-Identifier: MIT
"""Keys, bad messages, and servers that are slow or killed.

Peer speaks the protocol as docs/perfometer-protocol.md gives it, with none of the product's code.
"""
import contextlib
import hashlib
import json
import os
import signal
import socket
import stat
import struct
import time
import urllib.error
from pathlib import Path

import pytest
from nacl import bindings as sodium

from harness import SWTRACE, run, wait_for
from monitoring import DIRECT, PERF_SERVER

pytest_plugins = ["monitoring"]
pytestmark = pytest.mark.usefixtures("lab")

KEY_FILE = Path("config/pitrace/perfometer.key")
HELLO = {"type": "hello", "id": "x", "now": 0, "pid": 1, "rank": 0, "ranks": 0, "name": "fake",
         "host": "h", "command": "", "executable": "", "processor": "", "cpus": 1, "memory": 1,
         "system": ""}


class Peer:
    def __init__(self, port, key=None):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self.input = self.socket.makefile("rb")
        public, secret = sodium.crypto_kx_keypair()
        self.socket.sendall(b"PERFOM2D" + public)
        greeting = self.input.read(40)
        assert greeting[:8] == b"PERFOM2L"
        key = key or bytes.fromhex(KEY_FILE.read_text())
        key_in, key_out = (
            hashlib.blake2b(half, key=key, digest_size=32).digest()
            for half in sodium.crypto_kx_client_session_keys(public, secret, greeting[8:]))
        self.sending, self.receiving = (
            sodium.crypto_secretstream_xchacha20poly1305_state() for _ in range(2))
        sodium.crypto_secretstream_xchacha20poly1305_init_pull(
            self.receiving, self.input.read(24), key_in)
        header = sodium.crypto_secretstream_xchacha20poly1305_init_push(self.sending, key_out)
        self.socket.sendall(header + self.seal(b""))

    def seal(self, text):
        return (struct.pack("<I", len(text))
                + sodium.crypto_secretstream_xchacha20poly1305_push(self.sending, text))

    def frame(self, message):
        return self.seal(json.dumps(message).encode())

    def send(self, *messages):
        self.socket.sendall(b"".join(map(self.frame, messages)))

    def frames(self):
        """Until the other end closes. It answers heartbeats."""
        with contextlib.suppress(ConnectionError):
            while length := self.input.read(4):
                sealed = self.input.read(struct.unpack("<I", length)[0] + 17)
                text, _ = sodium.crypto_secretstream_xchacha20poly1305_pull(self.receiving, sealed)
                with contextlib.suppress(ConnectionError):
                    self.socket.sendall(self.seal(b""))
                yield text

    def messages(self):
        return (json.loads(text) for text in self.frames() if text)

    def watch(self):
        self.send({"type": "watch", "rank": 0}, {"type": "from", "seq": 0})

    def wait_dropped(self):
        """Goes on answering, so that only a refusal can end it."""
        deadline = time.monotonic() + 60
        for _ in self.frames():
            assert time.monotonic() < deadline, "the connection was kept"
        self.socket.close()


def test_the_documented_protocol_is_the_real_one(lab):
    script = lab.script()
    script.send("start", "mark 255 blue", "stop")
    peer = Peer(script.port)
    peer.watch()
    heard = {}
    for message in peer.messages():
        heard[message["type"]] = message
        if message["type"] == "end":
            break
    assert list(heard)[:3] == ["hello", "metrics", "status"]
    assert heard["hello"]["pid"] == script.pid
    assert (heard["mark"]["color"], heard["mark"]["label"]) == (255, "blue")
    assert "cpu" in heard["sample"]["values"]


def listening_addresses(port):
    lines = [line.split() for table in ("tcp", "tcp6") if Path("/proc/net", table).exists()
             for line in Path("/proc/net", table).read_text().splitlines()]
    return {line[1][:-5] for line in lines if line[1].endswith(f":{port:04X}") and line[3] == "0A"}


def test_everything_listens_on_loopback(lab):
    script, server = lab.watched("-accept", 0)
    page_port = int(server.url.split(":")[2].split("/")[0])
    for port in script.port, server.port, page_port:
        assert listening_addresses(port) == {"0100007F"}


def test_programs_that_start_together_share_one_private_key(lab):
    agents = [lab.agent("--wait", "--", "true") for _ in range(6)]
    run(PERF_SERVER, "-nogui", *(agent.port for agent in agents))
    assert os.listdir(KEY_FILE.parent) == [KEY_FILE.name]
    assert stat.S_IMODE(KEY_FILE.stat().st_mode) == 0o600


@pytest.mark.parametrize("text, mode, words", [
    ("ab" * 32, 0o644, "chmod 600"), ("ab" * 31, 0o600, "64 hexadecimal digits")])
def test_a_bad_key_file_is_refused_and_kept(text, mode, words):
    KEY_FILE.parent.mkdir(parents=True)
    KEY_FILE.write_text(text)
    KEY_FILE.chmod(mode)
    assert words in run(SWTRACE, "monitor", "--", "true", status=2).stderr
    assert words in run(PERF_SERVER, status=2).stderr
    assert KEY_FILE.read_text() == text


def test_a_wrong_key_gets_nothing(lab):
    script = lab.script()
    script.send("start")
    stranger = lab.server("-nogui", script.port, PERFOMETER_KEY_FILE="other.key")
    stranger.finish(2)
    assert "different key" in stranger.errors()
    peer = Peer(script.port, key=bytes(32))
    with contextlib.suppress(ConnectionError):
        peer.watch()
        assert len(peer.input.read()) <= 21, "only the proof"
    assert script.output() == "", "it still waits"
    Path("copied.key").write_bytes(b"\r\n " + KEY_FILE.read_bytes().strip() + b" \r\n")
    Path("copied.key").chmod(0o600)
    lab.server(script.port, PERFOMETER_KEY_FILE="copied.key")
    script.do()


def test_a_program_with_a_wrong_key_is_turned_away(lab):
    server = lab.server("-accept", 0)
    script = lab.script(PERFOMETER_SERVER=server.port, PERFOMETER_KEY_FILE="other.key")
    script.do("start")
    script.said("different key")
    server.said("turned away")
    assert server.get("overview")["programs"] == []


BAD_FRAMES = {
    "too long": lambda peer: struct.pack("<I", 65537),
    "tampered": lambda peer: peer.frame({"type": "stop"})[:-16] + bytes(16),
    "not JSON": lambda peer: peer.seal(b"{"),
    "too deep": lambda peer: peer.seal(b"[" * 60000),
    "unknown": lambda peer: peer.frame({"type": "dance"}),
    "wrong field": lambda peer: peer.frame({"type": "select", "metric": 1, "on": True}),
    "out of turn": lambda peer: peer.frame({"type": "watch", "rank": 0}),
    "false count": lambda peer: peer.frame({"type": "ack", "count": 10 ** 9}),
    "stray data": lambda peer: peer.frame({"type": "data", "base64": "AAAA"}),
}


def test_a_bad_message_to_a_program_drops_only_its_connection(lab):
    script, server = lab.watched()
    for bad in BAD_FRAMES.values():
        peer = Peer(script.port)
        peer.watch()
        peer.socket.sendall(bad(peer))
        peer.wait_dropped()
    with socket.create_connection(("127.0.0.1", script.port), timeout=60) as browser:
        browser.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert len(browser.makefile("rb").read()) <= 40
    script.do("mark 1 still here")
    assert wait_for(server.labels, "the mark") == ["still here"]


def test_a_bad_message_to_the_server_drops_only_its_connection(lab):
    script, server = lab.watched("-accept", 0, "-f", "r.nrm2")
    sample = {"type": "sample", "seq": 5, "t": 1e9, "span": 0, "paused": False,
              "values": {"cpu": 1e308}}
    more = [lambda peer: peer.frame(sample) + peer.frame(sample),
            lambda peer: peer.frame({"type": "file", "kind": "trace", "size": 1})
            + peer.frame({"type": "data", "base64": "AAAA"})]
    for number, bad in enumerate([*BAD_FRAMES.values(), *more]):
        peer = Peer(server.port)
        peer.send(HELLO | {"id": str(number), "name": "\x1b[2J\nfake"})
        peer.socket.sendall(bad(peer))
        peer.wait_dropped()
    script.do("mark 1 still here")
    assert wait_for(server.labels, "the mark") == ["still here"]
    states = [program["state"] for program in server.get("overview", metric="cpu")["programs"]]
    assert states == ["running"] + ["lost"] * (len(BAD_FRAMES) + len(more))
    assert "\x1b" not in server.errors() and not list(Path().glob("trace-*"))
    server.stop()


def test_idle_connections_do_not_lock_the_user_out(lab):
    script = lab.script()
    script.send("start")
    with contextlib.ExitStack() as idle:
        for _ in range(600):
            idle.enter_context(socket.create_connection(("127.0.0.1", script.port)))
        lab.server(script.port)
        script.do()


def test_a_server_that_never_acknowledges_holds_nothing_up(lab):
    script = lab.script(PERFOMETER_RATE=200)
    script.send("start")
    slow = Peer(script.port)
    slow.watch()
    script.do("marks 1000 many", "mark 1 last")
    server = lab.server(script.port)
    server.wait_state("running")
    wait_for(lambda: server.labels()[-1:] == ["last"], "all the marks")
    with contextlib.suppress(OSError):
        slow.socket.shutdown(socket.SHUT_WR)
    assert sum(1 for _ in slow.messages()) <= 128
    script.finish()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_lost_server_leaves_nothing_paused(lab, number):
    script, server = lab.watched()
    script.do("thread", "work")
    server.post("pause")
    script.wait_paused()
    server.child.send_signal(number)
    script.wait_running()
    script.do("marks 5000 unheard")
    lab.server(script.port).said("resumed, because the server that paused it was lost")


def test_a_killed_agent_leaves_nothing_paused(lab):
    script, server = lab.watched("-timeout", 1)
    script.do("thread", "work")
    server.post("pause")
    script.wait_paused()
    os.kill(*script.agents(), signal.SIGKILL)
    script.wait_running()
    script.do("marks 5000 unheard", "update", "stop")
    script.finish()
    server.wait_state("lost")


def test_an_agent_killed_during_the_wait_ends_the_wait(lab):
    script = lab.script()
    script.send("start")
    assert script.port
    os.kill(*script.agents(), signal.SIGKILL)
    script.do()
    assert "runs on unmonitored" in script.errors()


def test_a_program_killed_during_the_wait_leaves_nothing(lab):
    script = lab.script()
    script.send("start")
    assert script.port and script.agents()
    script.kill()
    wait_for(lambda: not script.agents(), "the agent to end")


def test_scribbling_on_the_shared_memory_crashes_nothing(lab):
    script, server = lab.watched()
    script.do(*["scribble", "sleep 0.1"] * 10)
    script.finish()
    server.wait_state("ended")


def test_the_page_needs_its_token_host_and_origin(lab):
    script, server = lab.watched()
    root = server.url.rsplit("/", 2)[0]
    attempts = [
        lambda: DIRECT.open(f"{root}/"),
        lambda: DIRECT.open(f"{root}/{'0' * 32}/pause", b""),
        lambda: server.fetch("pause", b"", {"Host": "elsewhere.example"}),
        lambda: server.fetch("pause", b"", {"Origin": "http://elsewhere.example"}),
        lambda: server.fetch("pause"),
    ]
    for attempt, status in zip(attempts, [403, 403, 403, 403, 405]):
        with pytest.raises(urllib.error.HTTPError) as refusal:
            attempt()
        assert refusal.value.code == status
    script.do("idle")
    assert server.get("graph", program=1)["state"] == "running"


def test_bad_requests_are_explained(lab):
    _, server = lab.watched()
    for route, body, query, words in [
        ("graph", None, {"program": 1, "points": "0"}, "points is not a number"),
        ("graph", None, {"program": 1, "to": "nan"}, "to is not a number"),
        ("details", None, {"program": 9}, "not in the list"),
        ("capture", None, {"id": "../../key"}, "id is not a number"),
        ("add", b"", {"address": "two words"}, "not a port"),
        ("select", b"", {"metric": b"\xff"}, "not UTF-8"),
        ("add-alarm", b"", {"alarm": "cpu>much"}, "not a threshold"),
        ("capture", b"", {"kind": "trace", "seconds": "1d"}, "up to 600"),
    ]:
        with pytest.raises(urllib.error.HTTPError) as refusal:
            server.fetch(route, body, **query)
        assert words in refusal.value.read().decode()
