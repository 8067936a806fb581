"""Runs one case against the built examples: examples.py DIRECTORY CASE, or --list."""

import contextlib
import http.server
import os
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import PATIENCE, Program, connect, reserved_port, same

CASES: dict[str, Callable[[Path], None]] = {}


def case(function: Callable[[Path], None]) -> Callable[[Path], None]:
    CASES[function.__name__] = function
    return function


@case
def crawler_fetches_each_page_once_and_four_at_a_time(built: Path) -> None:
    pages = [f"/{number}" for number in range(12)]
    links = {"/": pages} | {page: ["/", "/0#top", "/missing", f"{page}/deep"] for page in pages}
    links |= {f"{page}/deep": [] for page in pages}
    asked: list[str] = []
    busy: list[str] = []
    most_at_once = [0]
    four_at_once = threading.Event()

    class Site(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            asked.append(self.path)
            busy.append(self.path)
            most_at_once.append(len(busy))
            if len(busy) == 4:
                time.sleep(0.1)  # time for a fifth request, which must not come
                four_at_once.set()
            if self.path != "/":
                four_at_once.wait(PATIENCE)
            busy.remove(self.path)
            body = "".join(f'<a href="{link}">' for link in links.get(self.path, [])).encode()
            self.send_response(200 if self.path in links else 404)
            self.end_headers()
            self.wfile.write(body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        os.environ["no_proxy"] = "*"
        with Program(built / "crawler", f"{site}/") as crawler:
            printed = sorted(iter(crawler.line, ""))
            same(crawler.exit_status(), 0)
    same(printed, sorted([f"200 {site}{page}\n" for page in links] + [f"404 {site}/missing\n"]))
    same(sorted(asked), sorted([*links, "/missing"]))
    same(max(most_at_once), 4)


@case
def crawler_reports_a_site_that_refuses(built: Path) -> None:
    os.environ["no_proxy"] = "*"
    with reserved_port() as port, Program(built / "crawler", f"http://127.0.0.1:{port}/") as run:
        run.hear(f"0 http://127.0.0.1:{port}/")
        same(run.exit_status(), 0)


@contextlib.contextmanager
def chat_room(built: Path) -> Iterator[int]:
    with (
        reserved_port() as port,
        Program(built / "chat_server", f"127.0.0.1:{port}", built / "chat.pem"),
        connect(port),  # never shakes hands, and must hold nobody up
    ):
        yield port


def s_client(built: Path, port: int, name: str) -> Program:
    trust = ["-CAfile", f"{built}/chat.pem", "-verify_return_error", "-verify_quiet"]
    client = Program("openssl", "s_client", "-quiet", "-connect", f"127.0.0.1:{port}", *trust)
    client.say(name + "\n")
    return client


@case
def chat_server_relays_lines_between_openssl_clients(built: Path) -> None:
    with chat_room(built) as port, s_client(built, port, "first") as first:
        first.hear("first: (joins)")
        with connect(port) as plain:
            plain.sendall(b"this is not TLS\n")
        with s_client(built, port, "second") as second:
            second.say("one\ntwo\n")
            for client in first, second:
                client.hear("second: (joins)", "second: one", "second: two")
            first.say("three\n")
            for client in first, second:
                client.hear("first: three")
        first.hear("second: (leaves)")


@case
def chat_server_drops_a_client_whose_line_is_too_long(built: Path) -> None:
    with chat_room(built) as port, s_client(built, port, "first") as first:
        first.hear("first: (joins)")
        with s_client(built, port, "second") as second:
            second.say("x" * 600 + "\n")
            first.hear("second: (joins)", "second: (leaves)")


@case
def chat_server_drops_a_client_that_never_reads(built: Path) -> None:
    trust = ssl.create_default_context(cafile=built / "chat.pem")
    with (
        chat_room(built) as port,
        trust.wrap_socket(connect(port), server_hostname="localhost") as deaf,
        trust.wrap_socket(connect(port), server_hostname="localhost") as talker,
    ):
        heard = talker.makefile("rb")
        talker.sendall(b"talker\n")
        same(heard.readline(), b"talker: (joins)\n")
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        deaf.sendall(b"deaf\n")
        same(heard.readline(), b"deaf: (joins)\n")
        line = b"x" * 500 + b"\n"
        for _ in range(10_000):  # at most 100 MB
            talker.sendall(line * 20)
            lines = {heard.readline() for _ in range(20)}
            if lines != {b"talker: " + line}:
                break
        same(lines, {b"talker: " + line, b"deaf: (leaves)\n"})


@case
def job_runner_reports_each_job_and_kills_a_late_one(built: Path) -> None:
    with Program(built / "job_runner", "1", "20000", "echo a", "exit 3", "true") as runner:
        runner.hear("a", "echo a: ok", "exit 3: failed", "true: ok")
        same(runner.exit_status(), 1)
    with Program(built / "job_runner", "1", "100", "exec sleep 60") as runner:
        runner.hear("exec sleep 60: Connection timed out")
        same(runner.line(), "")  # the end of the pipe, which `sleep` held too
        same(runner.exit_status(), 1)


@case
def job_runner_runs_as_many_at_once_as_it_is_told(built: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        job = f"echo started; until [ -e {directory}/go ]; do sleep 0.01; done"
        with Program(built / "job_runner", "3", "20000", *[job] * 3, "echo fourth") as runner:
            runner.hear("started", "started", "started")
            time.sleep(0.1)  # time for the fourth to start, which it must not
            Path(directory, "go").touch()
            runner.hear(f"{job}: ok")
            rest = ["fourth\n", "echo fourth: ok\n", f"{job}: ok\n", f"{job}: ok\n"]
            same(sorted(iter(runner.line, "")), sorted(rest))
            same(runner.exit_status(), 0)


def activity(pid: int) -> list[str]:
    """For each thread: whether it sleeps, and how often it has been switched out."""
    statuses = sorted(Path(f"/proc/{pid}/task").glob("*/status"))
    lines = [line for status in statuses for line in status.read_text().splitlines()]
    return [line for line in lines if line.startswith("State") or "ctxt_switches" in line]


def comes_to_rest(pid: int) -> None:
    """Some wake-ups may follow work. After them, a whole second must pass without one."""
    for _ in range(5):
        time.sleep(0.1)
        before = activity(pid)
        time.sleep(1)
        if activity(pid) == before and not any("running" in line for line in before):
            return
    raise AssertionError(f"it keeps waking: {before} became {activity(pid)}")


def serves_and_sleeps(example: Path) -> None:
    with (
        reserved_port() as port,
        Program(example, f"127.0.0.1:{port}") as host,
        connect(port) as client,
    ):
        for rests in False, True, False:
            started = time.monotonic()
            client.sendall(b"x")
            same(client.recv(1), b"x")
            assert time.monotonic() - started >= 0.01, "the fiber's sleep ended early"
            if rests:
                comes_to_rest(host.process.pid)
        host.process.terminate()
        same(client.recv(1), b"")
        same(host.exit_status(), 0)


@case
def fibers_inside_libuv_serve_and_cause_no_wake_up_while_idle(built: Path) -> None:
    serves_and_sleeps(built / "inside_libuv")


@case
def fibers_inside_glib_serve_and_cause_no_wake_up_while_idle(built: Path) -> None:
    serves_and_sleeps(built / "inside_glib")


@case
def examples_refuse_to_start_without_arguments(built: Path) -> None:
    for name in "chat_server", "job_runner", "inside_libuv", "inside_glib":
        result = subprocess.run([built / name], capture_output=True, text=True, timeout=PATIENCE)
        same((result.returncode, result.stderr.split()[:2]), (2, ["usage:", name]))


if sys.argv[1] == "--list":
    print(*CASES)
else:
    CASES[sys.argv[2]](Path(sys.argv[1]))
