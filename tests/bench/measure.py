"""Running the two sides of a comparison, and printing it."""

import json
import os
import statistics
import subprocess
import time

from launch import BUILD, free_port

ROUNDS = int(os.environ.get("DAQIRI_BENCH_ROUNDS", "5"))
SECONDS = 1
CORES = sorted(os.sched_getaffinity(0))
RING = 512  # Of bench-udp's packets.
REORDER = "! cudareorder sequence=u32be@0 payload-offset=8"


class Absent(Exception):
    """This machine lacks something."""


def program(name):
    if not (path := BUILD / f"tests/bench-{name}").exists():
        raise Absent(f"{path.name} is not built")
    return path


def on_core(number):
    return ["taskset", "-c", CORES[number % len(CORES)]]


class Job:
    """A program that ends when its input does, and whose last line is JSON."""

    def __init__(self, *command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.began = time.monotonic()
        self.process = subprocess.Popen(list(map(str, command)), text=True, **pipes)

    def ready(self):
        assert self.process.stdout.readline() == "ready\n"
        return self

    def result(self):
        try:
            text = self.process.communicate(timeout=180)[0]
        finally:
            self.process.kill()
        assert self.process.returncode == 0, self.process.args
        found = json.loads(text.splitlines()[-1])
        assert not isinstance(found, dict) or found.get("checked") != 0 or "fakesink" not in text
        return found


def pipeline(line, modulus=RING, seconds=SECONDS, prefix=(), runner="pipeline"):
    return Job(*prefix, program(runner), seconds, modulus, *line.split())


def sender(mode, port, size, rate=0, seconds=SECONDS + 0.6, host="127.0.0.1", prefix=(), start=0):
    arguments = mode, host, port, size, rate, seconds, start
    return Job(*(prefix or on_core(0)), program("udp"), *arguments)


def fed(receiver, mode, size, **more):
    """The results of a receiver, which is made for a port, and of its sender."""
    job = receiver(port := free_port()).ready()
    sent = sender(mode, port, size, **more).result()
    return job.result(), sent


def rate(result, counter):
    return result[counter] / result["seconds"]


def spread(values):
    low, middle, high = (
        f"{value:.3g}" if value < 100 else f"{value:.0f}"
        for value in (min(values), statistics.median(values), max(values))
    )
    return f"{middle} ({low} to {high})"


def show(title, unit, ours, peer=None, beside="", least=None, most=None):
    """The goal is for the ratio of each round, or without a peer for the figure itself."""
    judged = [a / b for a, b in zip(ours, peer, strict=True)] if peer else ours
    text = f"{title}: {spread(ours)} {unit}".rstrip()
    if peer:
        text += f"; {beside} {spread(peer)}; ratio {spread(judged)}"
    if least is not None or most is not None:
        middle = statistics.median(judged)
        is_met = middle <= most if least is None else middle >= least
        goal = f"at most {most}" if least is None else f"at least {least}"
        text += f"; goal {goal}: {'met' if is_met else 'SHORT'}"
    print(text, flush=True)


def rounds(*sides, count=ROUNDS):
    """A list for each side. They take turns, so that a busy moment hits all."""
    return list(zip(*([side() for side in sides] for _ in range(count)), strict=True))
