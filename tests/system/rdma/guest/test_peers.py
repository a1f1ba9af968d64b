"""Peers that die, are not wanted or are faulty, and connections that cannot be made."""

import signal
import subprocess

import pytest
from launch import Launch, has, run, wait_until
from roce import check, program

URI = "uri=roce://192.0.2.1:5000"
ACROSS = "uri=roce://192.0.2.130:5000"
ENDLESS = "fakesrc sizetype=fixed sizemax=50000 ! identity sleep-time=10000 ! roceasink"
FEW = "fakesrc num-buffers=5 sizetype=fixed ! roceasink"
WATCHED = "stats-interval-ms=200"


def await_buffers(launch, element, more_than=0):
    launch.await_text("daqiri-stats")
    wait_until(lambda: launch.stats(element)["buffers"] > more_than)


@pytest.mark.parametrize("victim", ["sink", "source"])
@pytest.mark.parametrize("mode", ["write", "send", "read"])
def test_a_killed_peer_is_one_error(mode, victim):
    with (
        Launch("roceasrc", URI, WATCHED, "! fakesink", flags="-m") as source,
        Launch(ENDLESS, URI, f"mode={mode}", flags="-m") as sink,
    ):
        await_buffers(source, "roceasrc")
        killed, survivor = (sink, source) if victim == "sink" else (source, sink)
        killed.process.kill()
        assert "went away" in survivor.error
        assert sum("went away" in text for text in survivor.messages("ERROR")) == 1


def test_a_host_that_vanishes():
    with (
        Launch("roceasrc", ACROSS, WATCHED, "! fakesink", flags="-m") as source,
        Launch(ENDLESS, ACROSS, "local-address=192.0.2.129", flags="-m") as sink,
    ):
        await_buffers(source, "roceasrc")
        cut = "tc qdisc {} dev va root netem loss 100%; tc qdisc {} dev vb root netem loss 100%"
        subprocess.run(cut.format("add", "add"), shell=True, check=True)
        try:
            assert "answer" in sink.error
            assert "answer" in source.error
        finally:
            subprocess.run(cut.format("del", "del"), shell=True, check=True)


@pytest.mark.parametrize("mode", ["write", "send", "read"])
def test_a_source_takes_a_new_sender(mode):
    with Launch(
        "roceasrc reconnect=true", URI, WATCHED, "! fakesink silent=false", flags="-mev"
    ) as source:
        with Launch(ENDLESS, URI, f"mode={mode}"):
            await_buffers(source, "roceasrc")
        run(FEW, URI)
        has(source.ok().stats("roceasrc"), disconnects=1)
    arrivals = [line for line in source.text.splitlines() if " chain " in line]
    assert ["(4096 bytes" in line for line in arrivals[-6:]] == [False] + [True] * 5
    assert ["discont" in line for line in arrivals[-5:]] == [True] + [False] * 4
    assert len(source.warnings()) == 1


@pytest.mark.parametrize(
    ("sink", "source"), [("mode=write", ""), ("mode=read", ""), ("wire=plain",) * 2]
)
def test_a_sink_finds_a_new_receiver(sink, source):
    with Launch(ENDLESS, URI, sink, "reconnect=true") as sender:
        with Launch("roceasrc", URI, source, WATCHED, "! fakesink") as first:
            await_buffers(first, "roceasrc")
        with Launch("roceasrc", URI, source, WATCHED, "! fakesink") as second:
            await_buffers(second, "roceasrc")
            has(sender.interrupt().stats("roceasink"), disconnects=1)
            second.ok()
    assert len(sender.warnings()) == 1


def test_a_source_that_ends_first_passes_on_what_has_come():
    slowly = "! identity sleep-time=100000 ! fakesink"
    with Launch("roceasrc", URI, WATCHED, slowly) as source:
        sink = Launch("fakesrc num-buffers=40 sizetype=fixed ! roceasink", URI)
        await_buffers(source, "roceasrc", 3)
        has(source.interrupt().stats("roceasrc"), buffers=40, dropped=0)
        has(sink.ok().stats("roceasink"), dropped=0)


def test_stopping_while_nothing_answers():
    for pipeline in (f"{ENDLESS} {URI} connect-timeout-ms=0", f"roceasrc {URI} ! fakesink"):
        with Launch(pipeline, flags="-m") as waiting:
            waiting.await_text("Setting pipeline to PLAYING")
            waiting.process.send_signal(signal.SIGINT)
            assert "Freeing pipeline" in waiting.wait().text


def test_unwanted_peers_do_not_end_a_source():
    with Launch("roceasrc", ACROSS, "allow-peer=192.0.2.129 ! fakesink") as source:
        allowed = f"{ACROSS} local-address=192.0.2.129"
        assert "allow-peer" in Launch(FEW, ACROSS, "local-address=192.0.2.130").error
        assert "wire=plain" in Launch(FEW, allowed, "wire=plain").error
        assert "both ends" in Launch("roceasrc role=client", allowed, "! fakesink").error
        run(FEW, allowed)
        has(source.ok().stats("roceasrc"), buffers=5, refused=3)


def test_one_sender_at_a_time():
    with Launch("roceasrc", URI, WATCHED, "! fakesink") as source, Launch(ENDLESS, URI) as first:
        await_buffers(source, "roceasrc")
        assert "another peer" in Launch(FEW, URI, "connect-timeout-ms=1000").error
        assert "in use" in Launch("roceasrc", URI, "! fakesink").error
        sent = first.interrupt().stats("roceasink")["buffers"]
        has(source.ok().stats("roceasrc"), buffers=sent)


@pytest.mark.parametrize(
    ("properties", "text"),
    [
        (f"{URI} connect-timeout-ms=1000", "nothing listens there. Start the server"),
        (f"{URI} gid-index=9", "gid-index=9 is no RoCE v2 GID"),
        (f"{URI} gid-index=0", "another kind of address"),
    ],
)
def test_connections_that_cannot_be_made(properties, text):
    assert text in Launch(FEW, properties).error


def test_a_chosen_gid():
    check(f"{URI} gid-index=1", f"{URI} gid-index=1", "70000x3")


@pytest.mark.parametrize(("limit", "sink_hears"), [(65536, "went away"), (3000000, "ulimit -l")])
def test_too_little_locked_memory(limit, sink_hears):
    limited = ["prlimit", f"--memlock={limit}", "setpriv", "--bounding-set=-ipc_lock"]
    with Launch("roceasrc", URI, "! fakesink", prefix=limited) as source:
        sink = Launch(FEW, URI)
        assert "ulimit -l" in source.error
        assert sink_hears in sink.error


@pytest.mark.parametrize(
    ("source", "sink", "text"),
    [
        ("pool-size=1048576", "", "pool-size"),
        ("wire=plain message-size=9", "wire=plain", "message-size"),
    ],
)
def test_a_buffer_that_does_not_fit(source, sink, text):
    with Launch("roceasrc", URI, source, "! fakesink") as receiver:
        sender = Launch(
            "fakesrc num-buffers=5 sizetype=fixed sizemax=600000 ! roceasink", URI, sink
        )
        assert text in receiver.error
        assert "went away" in sender.error


@pytest.mark.parametrize(
    ("fault", "sender_hears", "source_says"),
    [
        ("read", "access error", "went away"),
        ("atomic", "access error", "went away"),
        ("write-past-block", "access error", "went away"),
        ("wrong-key", "access error", "went away"),
        ("stray-immediate", "", "an immediate that names no buffer"),
        ("noise", "", "a record of an unknown type"),
        ("past-window", "", "more buffers than the window holds"),
        ("huge-buffer", "pool-size", "pool-size"),
        ("bad-caps", "", "caps cannot be read"),
    ],
)
def test_a_faulty_sender(fault, sender_hears, source_says):
    with Launch("roceasrc", URI, "! fakesink", flags="-m") as source:
        assert sender_hears in program("faulty-sender", URI[4:], fault).text
        assert source_says in source.error
