"""--listen, as pprof, Prometheus and careless clients meet it."""
import json
import select
import shutil
import socket
import time
import urllib.parse
from pathlib import Path

import pytest

from support.build import ALLOCPROF, REPOSITORY, SANITIZED, fixture
from support.processes import TIMEOUT, output_of, read_line, run, start, wait_until
from support.profiling import ledgers, open_gate, start_gated
from support.runtimes import runtime
from support.saved import PPROF_TYPES, pprof, pprof_totals
from support.services import free_port
from support.serving import Launcher, Server, assert_promtool_accepts, get, series
from support.shop import one_round, start_shop

MAX_CLIENTS, MAX_WINDOWS, MAX_UNSENT_BYTES = 256, 4, 64 << 20


@pytest.fixture
def shop():
    return start_shop()


@pytest.fixture
def server(shop):
    serving = Server("-p", shop.pid, program=SANITIZED)
    yield serving
    if serving.process.returncode is None:
        serving.stop()


def for_pprof(ledger):
    return {name: ledger["total"][name] for name in PPROF_TYPES.values()}


def ask(server, path):
    client = socket.create_connection(server.address, TIMEOUT)
    client.sendall(f"GET {path} HTTP/1.1\r\nHost: test\r\n\r\n".encode())
    return client


def body_from(client):
    with client, client.makefile("rb") as stream:
        return stream.read().partition(b"\r\n\r\n")[2]


@pytest.mark.parametrize("path, first", [("allocs", "alloc_space"), ("heap", "inuse_space")])
def test_pprof_reads_the_totals(shop, server, path, first):
    truth = for_pprof(one_round(shop))
    assert pprof_totals(f"{server.url}/debug/pprof/{path}") == truth
    assert f"Type: {first}" in pprof("-top", f"{server.url}/debug/pprof/{path}")


def test_seconds_gives_the_change_and_holds_nobody_up(shop, server):
    one_round(shop)
    before = for_pprof(one_round(shop))
    asked = time.monotonic()
    client = ask(server, "/debug/pprof/heap?seconds=3")
    # By the end of two later requests, that one has been read.
    server.metrics(), server.metrics()
    after = for_pprof(one_round(shop))
    Path("change.pb.gz").write_bytes(body_from(client))
    assert time.monotonic() - asked >= 3
    assert pprof_totals("change.pb.gz") == {name: after[name] - before[name] for name in after}


def test_without_frees_heap_says_why(shop):
    server = Server("-p", shop.pid, "--no-frees")
    truth = one_round(shop)["total"]
    refusal = run(["go", "tool", "pprof", "-top", f"{server.url}/debug/pprof/heap"])
    assert refusal.returncode and "does not see frees" in refusal.stderr
    assert pprof_totals(f"{server.url}/debug/pprof/allocs") == {
        "allocs": truth["allocs"], "bytes": truth["bytes"]}
    assert "live" not in server.metrics()


def test_metrics_are_clean_and_true(shop, server):
    assert_promtool_accepts(server.metrics())
    for _ in range(2):
        ledger = one_round(shop)
        values = series(text := server.metrics())
        for name, counter in [("allocations_total", "allocs"), ("allocated_bytes_total", "bytes"),
                              ("live_bytes", "live_bytes"), ("frees_total", "frees")]:
            assert values[f"allocprof_{name}"] == ledger["total"][counter]
            for function in ("keep", "churn"):
                assert values[f'allocprof_top_{name}{{region="shop:{function}"}}'] == (
                    ledger[function][counter])
    assert_promtool_accepts(text)


def serve_1100_rows(top):
    Path("wide.c").write_text(
        "#include <stdlib.h>\n#include <unistd.h>\n"
        + "".join(f"void f{i}(void) {{ malloc({i}); }}\n" for i in range(1, 1101))
        + 'int main(void) { char c; write(1, "ready\\n", 6); read(0, &c, 1);'
        + "".join(f"f{i}();" for i in range(1, 1101)) + 'write(1, "\\n", 1); pause(); }')
    output_of(["gcc", "-w", "-fno-builtin", "wide.c", "-o", "wide"])
    target = start_gated(["./wide"])
    server = Server("-p", target.pid, "-n", top)
    open_gate(target)
    read_line(target.stdout)
    return server


@pytest.mark.parametrize("top, rows", [(3, 3), (0, 1000)])
def test_series_are_capped(top, rows):
    values = series(serve_1100_rows(top).metrics())
    assert [value for name, value in values.items() if "top_allocated_bytes" in name] == list(
        range(1100, 1100 - rows, -1))
    assert values["allocprof_rows"] == 1100


def test_prometheus_scrapes_it_with_the_example_settings(shop, server):
    truth = one_round(shop)["keep"]["live_bytes"]
    settings = (REPOSITORY / "examples/fleet/prometheus.yml").read_text()
    Path("settings.yml").write_text(
        settings.replace("7117", str(server.address[1])).replace("30s", "1s"))
    own = f"127.0.0.1:{free_port()}"
    prometheus = start([runtime("prometheus") / "usr/bin/prometheus", "--config.file=settings.yml",
                        f"--web.listen-address={own}", "--storage.tsdb.path=data",
                        "--log.level=error"])
    query = urllib.parse.quote('allocprof_top_live_bytes{job="allocprof",region="shop:keep"}')

    def scraped():
        assert prometheus.poll() is None, prometheus.communicate()
        time.sleep(0.2)
        try:
            status, body = get(f"http://{own}/api/v1/query?query={query}")
        except OSError:
            return None
        return status == 200 and json.loads(body)["data"]["result"]
    assert wait_until(scraped)[0]["value"][1] == str(truth)


def test_the_options_of_the_systemd_unit(box):
    unit = (REPOSITORY / "user/package/allocprof.service.in").read_text()
    options = unit.partition('Environment="OPTIONS=')[2].partition('"')[0]
    assert options.startswith("--max-overhead 1 ")
    box.root.install(fixture("shop.c"))
    box.sh("ip link set lo up")
    box.start_gated("/bin/shop")
    profiler = box.start_profiler(f"-a {options}")
    metrics = box.sh("wget -q -O - http://127.0.0.1:7117/metrics")
    assert "allocprof_allocations_total" in series(metrics) and "live" not in metrics
    assert_promtool_accepts(metrics)
    profiler.stop()


@pytest.mark.parametrize("listen, host", [("0", "127.0.0.1"), ("127.0.0.2:0", "127.0.0.2")])
def test_where_it_listens(shop, listen, host):
    server = Server("-p", shop.pid, listen=listen)
    bound = f"{socket.inet_aton(host)[::-1].hex()}:{server.address[1]:04x} 00000000:0000 0a"
    assert bound.upper() in Path("/proc/net/tcp").read_text()


def test_a_port_in_use_is_refused_before_the_command_runs():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run([ALLOCPROF, "--listen", taken.getsockname()[1], "--", "touch", "ran"])
    assert result.returncode == 1 and "already in use" in result.stderr
    assert not Path("ran").exists()


def test_a_command_inherits_no_socket():
    assert "socket" not in output_of([ALLOCPROF, "--listen", 0, "--", "ls", "-l", "/proc/self/fd"])


def test_wrong_requests(server):
    assert get(f"{server.url}/")[0] == get(f"{server.url}/metrics", method="HEAD")[0] == 200
    assert get(f"{server.url}/debug/pprof/profile")[0] == 404
    assert get(f"{server.url}/metrics", data=b"x")[0] == 405
    for seconds in ("0", "-1", "1.5", "601", "soon", ""):
        assert get(f"{server.url}/debug/pprof/allocs?seconds={seconds}")[0] == 400
    body_from(ask(server, "/ no more"))
    assert server.metrics()


def test_waiting_requests_are_bounded_and_do_not_keep_it_from_ending(server):
    clients = [ask(server, "/debug/pprof/allocs?seconds=600") for _ in range(MAX_WINDOWS)]
    server.metrics(), server.metrics()
    assert get(f"{server.url}/debug/pprof/allocs?seconds=1")[0] == 503
    clients.pop().close()
    wait_until(lambda: get(f"{server.url}/debug/pprof/allocs?seconds=1")[0] == 200)
    server.stop()
    assert [body_from(client) for client in clients] == [b""] * len(clients)


def is_closed(client):
    poll = select.poll()
    poll.register(client, select.POLLRDHUP)
    return bool(poll.poll(0))


@pytest.mark.parametrize("count, words", [(48, b""), (900, b""), (900, b"GET /metr")])
def test_silent_clients_delay_no_scrape(shop, server, count, words):
    window = ask(server, "/debug/pprof/allocs?seconds=600")
    server.metrics(), server.metrics()
    silent = []
    for _ in range(count):
        silent.append(socket.create_connection(server.address, TIMEOUT))
        silent[-1].sendall(words)
    assert "allocprof_rows" in server.metrics()
    # The answer has not waited for any of them to run out of time, nor cost a real one its place.
    waiting = [client for client in silent if not is_closed(client)]
    assert waiting[:48] and waiting[-48:] == silent[-48:] and len(waiting) <= MAX_CLIENTS
    assert not is_closed(window)
    for client in (window, *silent):
        client.close()


def test_unread_answers_are_bounded():
    server = serve_1100_rows(0)
    size, clients = len(server.metrics()), []
    for _ in range(MAX_UNSENT_BYTES // size + 2):
        client = socket.socket()
        # Or the kernel would take the whole answer off the server's hands.
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.settimeout(TIMEOUT)
        client.connect(server.address)
        client.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        assert client.recv(1) == b"H"
        clients.append(client)
    assert len(clients) < MAX_CLIENTS
    assert [b"allocprof_rows" in body_from(clients[i]) for i in (0, 4, -1)] == [False, True, True]
    for client in clients:
        client.close()


def test_a_client_that_dribbles_is_dropped(server):
    with socket.create_connection(server.address, TIMEOUT) as slow, pytest.raises(OSError):
        for _ in range(5 * TIMEOUT):
            slow.sendall(b"G")
            time.sleep(0.2)


def test_no_counter_falls_while_ended_processes_are_dropped():
    launcher = Launcher("--max-rows", 1, "--by", "process", program=SANITIZED)
    highest, truth, of_a = {}, 0, []
    # Only the largest is kept, so the series of "a" goes, and comes back.
    for name, count in [("a", 5), ("a", 5), ("b", 12), ("a", 13)]:
        shutil.copy(fixture("many.c"), name)
        truth += ledgers(launcher.run(f"{name} 0 {count}"))[0]["total"]["allocs"]
        for _ in range(2):
            counters = {key: value for key, value in series(launcher.metrics()).items()
                        if key.partition("{")[0].endswith("_total")}
            assert all(value >= highest.get(key, 0) for key, value in counters.items())
            assert counters["allocprof_allocations_total"] == truth
            highest.update(counters)
        of_a.append(counters.get('allocprof_top_allocations_total{process="a"}'))
    assert of_a == [5, 10, None, 23]
    launcher.wait()
