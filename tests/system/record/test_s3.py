"""daqiris3sink, as boto3 reads it back from MinIO."""

import collections
import contextlib
import io
import itertools
import os
import re
import signal
import socket
import threading
import time
from pathlib import Path

import numpy
import pytest
from launch import (
    SANITIZER,
    Launch,
    free_port,
    has,
    program,
    read_frames,
    run,
    send_signal,
    wait_until,
)
from network import tshark
from recordings import (
    AWKWARD,
    expected,
    frames,
    pictures,
    quoted,
    retune,
    timed,
    told,
    video,
    written,
)
from s3 import KEY_ID, MINIO, SECRET, Bucket, Store, proxy, refusal

pytestmark = [
    pytest.mark.needs("s3"),
    pytest.mark.skipif(not MINIO.exists(), reason="MinIO needs micromamba to fetch it"),
]
NUMBERS = itertools.count()
LARGE = frames(23, 8000, 125)  # Five parts.
RADIO = f"{frames(30, loss=0.2)} input-format=s8 sample-rate=5"
STATS = "stats-interval-ms=20"
DENIED = refusal(403, "AccessDenied")
PROFILE = f"aws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("store")) as store:
        yield store


@pytest.fixture(autouse=True)
def bucket(store, here, monkeypatch):
    """No test can reach the default endpoint, or the user's own credentials."""
    for name in [name for name in os.environ if re.match("(?i)aws_|.*_proxy", name)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(here))
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    return Bucket(store, f"bucket-{next(NUMBERS)}")


def download(bucket):
    for key, data in bucket.objects().items():
        Path(key).write_bytes(data)


def test_random_state_changes(store):
    store.client.create_bucket(Bucket="chaos")
    log = program("test-elements-chaos", "-p", "/chaos/s3", prefix=["env", "DAQIRI_TEST_STORE=1"])
    assert "ok 1 /chaos/s3" in log.text


def test_frames_with_their_index(bucket, backend):
    result = run(frames(23, 8000, 125, backend), bucket.sink("a.raw"))
    download(bucket)
    assert Path("a.raw").read_bytes() == expected(LARGE)
    assert b"".join(frame["data"] for frame in read_frames("a.raw")) == expected(LARGE)
    has(result.stats("daqiris3sink"), bytes=23 * 10**6, frames=23, files=1, retries=0)


def test_npy(bucket):
    run(LARGE, "input-format=s16le shape=500x1000", bucket.sink("a.npy"))
    array = numpy.load(io.BytesIO(bucket.read("a.npy")))
    assert (array.shape, array.tobytes()) == ((23, 500, 1000), expected(LARGE))


def test_video_is_an_array(bucket):
    debug = ["env", "GST_DEBUG=daqiris3sink:4"]
    result = run(video("GRAY16_LE", 33), bucket.sink("a.npy"), prefix=debug)
    download(bucket)
    assert numpy.array_equal(numpy.load("a.npy"), pictures("GRAY16_LE", 33))
    assert [frame["holes_unknown"] for frame in read_frames("a.npy")] == 6 * [True]
    assert f"Opened the upload of s3://{bucket.name}/a.npy" in result.text
    assert f"Completed s3://{bucket.name}/a.npy with {4096 + 6 * 7 * 66} bytes" in result.text


def test_sigmf_is_as_on_a_disk(bucket):
    source = f"{RADIO} ! tee name=t ! queue"
    run(source, bucket.sink("a.sigmf-data"), "t. ! queue ! filesink-gds location=a.sigmf-data")
    assert {key: bucket.read(key) for key in bucket.keys()} == {  # noqa: SIM118
        file.name: file.read_bytes() for file in Path().glob("a.*")
    }


@pytest.mark.parametrize("name", ["a.dada", "a.fil"])
def test_pulsar_files_are_as_on_a_disk_across_a_break(bucket, name):
    source = "daqiritestsrc num-packets=400 loss=0.01 ! cudareorder sequence=u32be@0"
    source += " payload-offset=8 packets-per-frame=8 incomplete=drop input-format=s8 complex=true"
    source += " sample-rate=1e6 frequency=1e9"
    source += " ! daqirispectrum fft-size=64 average=8 rows=8" * (name == "a.fil")
    disk = f"t. ! queue ! filesink-gds location={name}"
    run(source, "! tee name=t ! queue", bucket.sink(name), disk)
    assert len(bucket.keys()) > 2
    assert sorted(bucket.objects().values()) == sorted(map(Path.read_bytes, Path().glob("a*")))


def test_a_retune_begins_an_object_at_its_sample(bucket):
    source = written(timed(3, f1={"retunes": [retune(30, 2e9)]}, f2={"frequency": 2e9}))
    disk = "t. ! queue ! filesink-gds location=a.dada"
    run(source, "! tee name=t ! queue", bucket.sink("a.dada"), disk)
    assert [path.stat().st_size for path in sorted(Path().glob("a*.dada"))] == [4616, 4776]
    assert sorted(bucket.objects().values()) == sorted(map(Path.read_bytes, Path().glob("a*")))


def test_a_series_of_captures(bucket):
    run("daqiritestsrc num-packets=250", bucket.sink("a-%d.pcapng"), "max-file-size=111000")
    download(bucket)
    assert [len(tshark(f"a-{i}.pcapng", "udp.length")) for i in range(3)] == [100, 100, 50]


def test_an_empty_stream(bucket):
    run("fakesrc num-buffers=0", bucket.sink("a.raw"))
    assert bucket.read("a.raw") == b""


def test_a_key_is_text(bucket):
    key = f"night 1/{AWKWARD}~*.raw"
    run(frames(2), "! daqiris3sink", {"location": quoted(f"s3://{bucket.name}/{key}")})
    assert bucket.keys() == [key, f"{key}.index.jsonl"]


def test_a_key_too_long_for_checkpoints(bucket):
    key = "/".join(["k" * 198] * 5) + ".raw"
    assert run(frames(2), bucket.sink(key)).warnings("refuses checkpoints")
    assert bucket.keys() == [key, f"{key}.index.jsonl"]


def test_nothing_is_overwritten_unasked(bucket):
    run(frames(2), bucket.sink("a.raw"))
    assert "overwrite=true" in Launch(frames(3), bucket.sink("a.raw")).error
    assert len(bucket.read("a.raw")) == 6000
    run(frames(3), bucket.sink("a.raw"), "overwrite=true")
    assert len(bucket.read("a.raw")) == 9000


def test_overwriting_leaves_nothing_stale(bucket):
    run(frames(2), bucket.sink("a.raw"))
    run("daqiritestsrc num-packets=2", bucket.sink("a.raw"), "overwrite=true")
    assert bucket.keys() == ["a.raw"]
    assert "series" in Launch(frames(2), bucket.sink("a.raw"), "overwrite=1 max-file-size=9").error


def test_a_frame_that_does_not_fit_ends_the_object(bucket):
    sources = f"{frames(5)} ! all. {frames(1)} input-format=s8 ! all. concat name=all"
    assert "does not fit" in Launch(sources, bucket.sink("a.npy")).error
    assert numpy.load(io.BytesIO(bucket.read("a.npy"))).tobytes() == expected(frames(5))


def test_the_limit_of_parts_begins_another_object(bucket):
    result = run(LARGE, bucket.sink("a.raw"), "max-parts=3")
    assert bucket.read("a.raw") + bucket.read("a.00001.raw") == expected(LARGE)
    assert result.warnings("goes on in")


def test_parts_fly_together_in_bounded_memory(store, bucket):
    flying, release = [], threading.Event()

    def meddle(request):
        if "partNumber" in request.path:
            flying.append(request.path)
            release.wait(60)
        return request.forward()

    source, limits = frames(300, 8000, 125), "parts-in-flight=3 buffer-size=1"
    with (
        proxy(store, meddle) as endpoint,
        Launch(source, bucket.sink("a.raw"), endpoint, limits) as upload,
    ):
        wait_until(lambda: len(flying) == 3)
        time.sleep(1.5)
        status = Path(f"/proc/{upload.process.pid}/status").read_text()
        assert len(flying) == 3
        release.set()
        upload.ok()
    assert SANITIZER or int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 100_000
    assert bucket.read("a.raw") == expected(source)


def spoil(request):
    request.body = request.body and request.body[:-1] + bytes([request.body[-1] ^ 1])
    return request.forward()


@pytest.mark.parametrize(
    ("which", "fault"),
    [
        (".", lambda request: refusal(503, "SlowDown")),
        (".", lambda request: None),
        ("PUT", spoil),
        ("PUT.*partNumber", lambda request: time.sleep(5)),
        ("POST.*uploadId", lambda request: refusal(200, "InternalError")),
        ("PUT|POST.*uploadId", lambda request: request.forward() and None),
    ],
    ids=["busy", "hang-up", "wrong-bit", "stall", "late-error", "lost-answer"],
)
def test_each_first_try_fails(store, bucket, which, fault):
    seen = set()

    def meddle(request):
        is_first = re.match(which, request.requestline) and request.requestline not in seen
        seen.add(request.requestline)
        return fault(request) if is_first else request.forward()

    with proxy(store, meddle) as endpoint:
        result = run(LARGE, bucket.sink("a.raw"), endpoint, "timeout-ms=2000")
    assert bucket.read("a.raw") == expected(LARGE)
    assert bucket.keys() == ["a.raw", "a.raw.index.jsonl"]
    assert len(result.warnings("is being repeated")) == 1


def recover(bucket, key, *settings):
    """Starts the command that the manual gives."""
    manual = (Path(__file__).parents[3] / "docs/reference/s3.md").read_text()
    [line] = re.findall(r"^gst-launch-1.0 (.*recover=true.*)$", manual, re.MULTILINE)
    assert "s3://captures/run.npy" in line
    line = line.replace("s3://captures/run.npy", f"s3://{bucket.name}/{key}")
    return Launch(line, *settings, flags="-m")


def without_end(source):
    """The source's buffers, and then silence."""
    return f"{source} ! all. appsrc ! all. concat name=all"


def holes(location):
    return [frame["holes"] for frame in read_frames(location)]


def assert_begins_as(location, original):
    """The frames in a file and their holes are the first of another. Gives their number."""
    found, wanted = read_frames(location), read_frames(original)
    assert [(frame["data"], frame["holes"]) for frame in found] == [
        (frame["data"], frame["holes"]) for frame in wanted[: len(found)]
    ]
    assert Path(location).stat().st_size == found[-1]["offset"] + found[-1]["size"]
    assert any(holes(location))
    return len(found)


def assert_no_litter(bucket, *keys):
    assert bucket.keys() == sorted(keys)
    assert [upload for key in keys for upload in bucket.open_uploads(key)] == []


def old_recording(bucket, stem):
    """SigMF without holes. The index and the metadata only need to be told from others."""
    endings = "sigmf-data", "sigmf-data.index.jsonl", "sigmf-meta"
    objects = {f"{stem}.{ending}": f"the old {ending}".encode() for ending in endings}
    bucket.write(objects)
    return objects


@pytest.mark.parametrize(
    ("source", "denied"),
    [(RADIO, None), (RADIO, "DELETE"), ("daqiritestsrc num-packets=2", None)],
    ids=["sigmf", "no-right-to-delete", "plain-bytes"],
)
def test_no_moment_has_data_under_another_index(store, bucket, source, denied):
    old, moments, lock = old_recording(bucket, "a"), [], threading.Lock()

    def meddle(request):
        with lock:
            answer = DENIED if request.command == denied else request.forward()
            moments.append(bucket.objects())
            return answer

    with proxy(store, meddle) as endpoint:
        raw = "format=raw" * (source != RADIO)
        run(source, bucket.default_sink("a.sigmf-data"), endpoint, raw, "overwrite=true")
    new = bucket.objects()
    assert new["a.sigmf-data"] == expected(source)
    assert len(new) == (1 if raw else 3)
    assert not set(new.values()) & set(old.values())
    assert moments[0] == old
    assert all(moment in (old, new) or not moment.get("a.sigmf-data") for moment in moments)


def test_whichever_write_fails_one_recording_is_whole(store, bucket):
    """The store refuses all from the nth write on, which leaves what a kill there would leave."""
    run(RADIO, "! filesink-gds location=original.sigmf-data")
    writes, old, sink = collections.Counter(), {}, bucket.default_sink

    def meddle(request):
        number = int(re.search(r"run-(\d+)", request.path)[1])
        writes[number] += request.command not in ("HEAD", "GET")
        return DENIED if writes[number] > number else request.forward()

    with proxy(store, meddle) as endpoint:
        for number in itertools.count():
            old[number] = old_recording(bucket, f"run-{number}")
            result = Launch(RADIO, sink(f"run-{number}.sigmf-data"), endpoint, "overwrite=true")
            if not result.wait().messages("ERROR"):
                break
    left = {number: bucket.objects(f"run-{number}.") for number in old}
    saved = {number for number in old if bucket.saved_size(f"run-{number}.sigmf-data")}
    assert any(f"run-{number}.sigmf-data" not in left[number] for number in old)
    recover(bucket, "run-%d.sigmf-data", "overwrite=true").ok()
    download(bucket)
    for number in old:
        name = f"run-{number}.sigmf-data"
        if name in left[number] and number != max(old):
            assert left[number] == old[number]
        if left[number] != old[number]:
            assert assert_begins_as(name, "original.sigmf-data") == 30
            assert missing_samples(name) == missing_samples("original.sigmf-data")
        elif number in saved:
            assert_begins_as(name, "original.sigmf-data")
        else:
            assert bucket.objects(f"run-{number}.") == old[number]
    assert not [key for key in bucket.keys() if key.endswith("/checkpoint")]  # noqa: SIM118


def missing_samples(location):
    from sigmf import sigmffile

    recording = sigmffile.fromfile(location)
    recording.validate()
    assert recording.sample_count == Path(location).stat().st_size
    return recording.get_annotations()


@pytest.mark.parametrize("denied", [(), ("HEAD", "GET", "DELETE")], ids=["all", "write-only"])
def test_a_recording_that_appears_meanwhile_is_left_alone(store, bucket, denied):
    other = {"a.raw": b"plain bytes of another run"}

    def meddle(request):
        if "partNumber" in request.path:
            bucket.write(other)
        return DENIED if request.command in denied else request.forward()

    with proxy(store, meddle) as endpoint:
        assert "Cannot complete" in Launch(frames(2), bucket.default_sink("a.raw"), endpoint).error
        assert bucket.objects() == other
        run(frames(2), bucket.default_sink("b.raw"), endpoint)
    assert bucket.read("b.raw") == expected(frames(2))
    assert bucket.saved_size("a.raw") == 6000


def test_a_run_without_data_replaces_nothing(bucket):
    old, sink = old_recording(bucket, "a"), bucket.default_sink("a.sigmf-data")
    assert run("fakesrc num-buffers=0", sink, "overwrite=true").warnings("left as it is")
    assert Launch(RADIO, "! identity error-after=1", sink, "overwrite=true").error
    assert bucket.objects() == old
    assert_no_litter(bucket, *old)


def test_a_part_that_fails_for_good_loses_nothing(store, bucket):
    tries = []

    def meddle(request):
        if "partNumber=3" not in request.path:
            return request.forward()
        tries.append(time.monotonic())
        return refusal(500, "InternalError")

    run(LARGE, "! filesink-gds location=original.npy")
    with proxy(store, meddle) as endpoint:
        result = Launch(LARGE, bucket.sink("a.npy"), endpoint, "retries=4")
        assert "500 InternalError" in result.error
    assert "the property recover" in result.error
    assert len(tries) == 5
    assert tries[4] - tries[3] >= 0.8
    recover(bucket, "a.npy").ok()
    assert_no_litter(bucket, "a.npy", "a.npy.index.jsonl")
    download(bucket)
    count = assert_begins_as("a.npy", "original.npy")
    assert count >= 15
    assert numpy.load("a.npy").tobytes() == expected(LARGE)[: count * 10**6]


def test_an_outage(store, bucket):
    """Three pipelines share it, because it has to outlast eight retries."""
    tries, is_over, is_down = collections.Counter(), threading.Event(), threading.Event()

    def meddle(request):
        fails = is_down.is_set() if "stopped" in request.path else "partNumber" in request.path
        if is_over.is_set() or not fails:
            return request.forward()
        tries[request.path] += 1
        return refusal(503, "SlowDown")

    long, sink = frames(60, 8000, 125), bucket.default_sink
    small = "parts-in-flight=1 buffer-size=30000000"
    with (
        proxy(store, meddle) as endpoint,
        Launch(LARGE, sink("ended.raw"), endpoint) as ended,
        Launch(long, bucket.sink("full.raw"), endpoint, small) as full,
        Launch(
            without_end(RADIO), sink("stopped.raw"), endpoint, "timeout-ms=6000", flags="-m"
        ) as stopped,
    ):
        wait_until(lambda: bucket.saved_size("stopped.raw") == 90000)
        is_down.set()
        send_signal(stopped.process, "gst-launch-1.0", signal.SIGINT)
        assert "is not complete" in stopped.error
        assert "gives them up after 6 s" in stopped.text
        assert "keeps 90000 of its 90000 bytes" in stopped.text
        ended.await_text("waits until the store is back")
        full.await_text("the stream is held up")
        assert 30e6 <= int(re.search(r"(\d+) bytes wait", full.warnings("held up")[0])[1]) < 33e6
        wait_until(lambda: max(tries.values()) > 9 or ended.process.poll() is not None)
        is_over.set()
        recover(bucket, "stopped.raw").ok()
        ended.ok()
        full.ok()
    sources = {"ended.raw": LARGE, "full.raw": long, "stopped.raw": RADIO}
    assert_no_litter(bucket, *sources, *(f"{key}.index.jsonl" for key in sources))
    for key, source in sources.items():
        assert bucket.read(key) == expected(source)


def test_a_stop_without_end_of_stream_keeps_everything(bucket):
    with Launch(without_end(LARGE), bucket.default_sink("a.npy"), STATS, flags="-m") as result:
        result.await_text("frames=(guint64)23")
        result.interrupt()
    assert_no_litter(bucket, "a.npy", "a.npy.index.jsonl")
    download(bucket)
    assert numpy.load("a.npy").tobytes() == expected(LARGE)
    assert len(read_frames("a.npy")) == 23


def test_every_format_is_recovered_after_a_kill(bucket):
    """Each has a whole part and a rest, which only a checkpoint can have saved."""
    radio = f"{frames(20, 8000, 125)} input-format=s8 sample-rate=5"
    packets = "daqiritestsrc num-packets=2500 payload-size=8000"
    sources = {"a.raw": radio, "b.npy": radio, "c.sigmf-data": radio, "d.pcap": packets}
    with contextlib.ExitStack() as running:
        for key, source in sources.items():
            running.enter_context(Launch(without_end(source), bucket.default_sink(key)))
            run(source, f"! filesink-gds location=original-{key}")
        sizes = {key: Path(f"original-{key}").stat().st_size for key in sources}
        wait_until(lambda: {key: bucket.saved_size(key) for key in sources} == sizes)
    assert bucket.objects() == {}
    for recovery in [recover(bucket, key) for key in sources]:
        assert recovery.ok().warnings("is recovered")
    frame_keys = ["a.raw", "b.npy", "c.sigmf-data"]
    indexes = [f"{key}.index.jsonl" for key in frame_keys]
    assert_no_litter(bucket, *sources, *indexes, "c.sigmf-meta")
    download(bucket)
    assert [assert_begins_as(key, f"original-{key}") for key in frame_keys] == [20] * 3
    assert numpy.array_equal(numpy.load("b.npy"), numpy.load("original-b.npy"))
    assert missing_samples("c.sigmf-data") == missing_samples("original-c.sigmf-data") != []
    assert tshark("d.pcap", "udp.checksum") == tshark("original-d.pcap", "udp.checksum")
    assert Path("d.pcap").stat().st_size == sizes["d.pcap"]


def test_a_slow_stream_is_killed_while_it_flows(store, bucket):
    """A recovery harms neither the run while it goes on, nor a later one to the same location."""
    source = f"{frames(10**5, loss=0.2)} ! identity sleep-time=50000"
    with Launch(source, bucket.default_sink("a.npy")) as recorder:
        wait_until(lambda: bucket.saved_size("a.npy"))
        with busy_checkpoint(store, bucket) as endpoint:
            assert "still being recorded" in recover(bucket, "a.npy", endpoint).error
        assert recorder.process.poll() is None
    saved = bucket.saved_size("a.npy")
    assert run(frames(1), bucket.default_sink("a.npy")).warnings("is unfinished")
    later = bucket.objects()
    assert "Move it away" in recover(bucket, "a.npy").error
    assert bucket.objects() == later
    bucket.client.delete_object(Bucket=bucket.name, Key="a.npy")
    recover(bucket, "a.npy").ok()
    assert_no_litter(bucket, "a.npy", "a.npy.index.jsonl")
    download(bucket)
    count = len(numpy.load("a.npy"))
    assert Path("a.npy").stat().st_size >= saved
    run(frames(count + 10, loss=0.2), "! filesink-gds location=original.npy")
    assert assert_begins_as("a.npy", "original.npy") == count


def busy_checkpoint(store, bucket):
    """A proxy that gives the checkpoint a second time only once it has changed."""
    sizes = []

    def meddle(request):
        if not request.path.endswith("/checkpoint"):
            return request.forward()
        wait_until(lambda: bucket.saved_size("a.npy") not in sizes)
        answer = request.forward()
        sizes.append(int(re.search(rb"\nsize=(\d+)", answer[1])[1]))
        return answer

    return proxy(store, meddle)


def test_a_damaged_checkpoint_makes_no_object(store, bucket):
    def meddle(request):
        return DENIED if "partNumber" in request.path else request.forward()

    with proxy(store, meddle) as endpoint:
        assert "403" in Launch(frames(2), bucket.default_sink("a.raw"), endpoint).error
    [piece] = [key for key in bucket.keys() if "/data-" in key]  # noqa: SIM118
    [manifest] = [key for key in bucket.keys() if key.endswith("/checkpoint")]  # noqa: SIM118
    long_ago = re.sub(rb"time=\d+", b"time=1", bucket.read(manifest))
    bucket.write({piece: bucket.read(piece)[:-1], manifest: long_ago})
    assert "damaged" in recover(bucket, "a.raw").error
    assert bucket.objects() == {}
    assert "no checkpoint" in recover(bucket, "b.raw").error


@pytest.mark.parametrize(
    "text",
    [
        f"[lab]\n{PROFILE}",
        f"\ufeff[lab]\n{PROFILE}".replace("\n", "\r\n"),
        f"; Ours\n[default]\naws_access_key_id=other\n\n[lab]\n# Yours\n{PROFILE.rstrip()}  ",
    ],
    ids=["plain", "windows", "comments"],
)
def test_a_credentials_file(bucket, monkeypatch, text):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_PROFILE", "lab")
    assert "under [lab]" in Launch(frames(2), bucket.sink("a.raw")).error
    Path(".aws").mkdir()
    Path(".aws/credentials").write_bytes(text.encode())
    run(frames(2), bucket.sink("a.raw"))
    assert len(bucket.read("a.raw")) == 6000


def test_temporary_credentials_work_and_are_never_shown(store, bucket, monkeypatch):
    import boto3

    role = {"RoleArn": "arn:aws:iam::0:role/recorder", "RoleSessionName": "run"}
    given = boto3.client("sts", **store.access).assume_role(**role)["Credentials"]
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", given["AccessKeyId"])
    monkeypatch.setenv("AWS_SESSION_TOKEN", given["SessionToken"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", given["SecretAccessKey"] + "x")
    monkeypatch.setenv("GST_DEBUG", "5")
    monkeypatch.setenv("GST_DEBUG_DUMP_DOT_DIR", ".")
    refused = Launch(frames(2), bucket.sink("a.raw"), flags="-mv").wait()
    assert "403 SignatureDoesNotMatch" in refused.text
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", given["SecretAccessKey"])
    taken = Launch(frames(2), bucket.sink("a.raw"), flags="-mv").wait()
    assert len(bucket.read("a.raw")) == 6000
    dumps = [file.read_text() for file in Path().glob("*.dot")]
    assert dumps
    for text in refused.text, taken.text, *dumps:
        assert given["SecretAccessKey"] not in text
        assert given["SessionToken"][-30:] not in text


def test_tls_is_verified(here):
    with Store(here, tls=True) as store:
        bucket = Bucket(store, "secure")
        line = frames(2), bucket.sink("a.raw")
        trust = {"ca-file": store.certificate}
        assert "ca-file" in Launch(*line, {"endpoint": store.endpoint}).error
        other_name = {"endpoint": store.endpoint.replace("127.0.0.1", "localhost")}
        assert "subject name" in Launch(*line, other_name, trust).error
        has(run(*line, {"endpoint": store.endpoint}, trust).stats("daqiris3sink"), io="https")
        assert bucket.read("a.raw") == expected(frames(2))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("location=s3://absent/a.raw", "NoSuchBucket"),
        ("location=s3://absent/", "s3://BUCKET/KEY"),
        ("location=s3://absent/../other/a.raw", "between slashes"),
        ("part-size=1000", "part-size"),
        ("endpoint=127.0.0.1:9", "https://HOST"),
        ("endpoint=http://me:hush@127.0.0.1:9", "AWS_SECRET_ACCESS_KEY"),
        ("endpoint=http://127.0.0.1:PORT", "Check endpoint"),
        ("retries=1 endpoint=http://127.0.0.1:PORT", "Check endpoint"),
    ],
)
def test_wrong_settings(bucket, settings, cause):
    settings = settings.replace("PORT", str(free_port(socket.SOCK_STREAM)))
    error = Launch(frames(2), bucket.sink("a.raw"), settings).error
    assert cause in error
    assert "hush" not in error


def test_a_store_that_takes_long_to_join_the_parts(store, bucket):
    """Amazon's service answers 200 at once, and sends a space now and then until it is done."""

    def meddle(request):
        status, body, headers = request.forward()
        if not re.match("POST.*a.raw.uploadId", request.requestline):
            return status, body, headers
        request.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
        for _ in range(6):
            request.wfile.write(b" ")
            time.sleep(2)
        request.wfile.write(body[body.index(b"<Complete") :])
        return None

    with proxy(store, meddle) as endpoint:
        result = run(frames(2), bucket.sink("a.raw"), endpoint, "timeout-ms=4000")
    has(result.stats("daqiris3sink"), retries=0, files=1)


def test_objects_by_the_sensors_time(bucket):
    span = "start-at=2026-03-01T12:00:00.5 stop-at=2026-03-01T12:00:02 max-file-duration=500000000"
    assert not run(written(timed(30)), bucket.sink("{time}.raw"), span).warnings()
    download(bucket)
    names = [f"20260301T12000{end}.raw" for end in ("0Z", "1Z", "1Z_0001")]
    assert sorted(bucket.keys()) == sorted([*names, *(f"{name}.index.jsonl" for name in names)])
    assert told(frame for name in names for frame in read_frames(name)) == told(timed(20)[5:])
    assert not bucket.open_uploads("{time}.raw")
    assert "exists" in Launch(written(timed(3)), bucket.sink("{time}.raw")).error


def test_a_name_by_time_still_tries_the_bucket_at_the_start(bucket):
    sink = "! daqiris3sink location=s3://no-such-bucket/{time}.raw"
    assert "no-such-bucket" in Launch("fakesrc num-buffers=0", sink).error


def test_recovery_finds_an_object_that_is_named_by_time(bucket):
    key = "a-20260301T120000Z-00.raw"
    with Launch(without_end(written(timed(3))), bucket.sink("a-{time}-%02d.raw")):
        wait_until(lambda: bucket.saved_size(key) == 1200)
    recover(bucket, "a-{time}-%02d.raw").ok()
    download(bucket)
    assert told(read_frames(key)) == told(timed(3))
