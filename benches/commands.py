"""Short commands, a lone one, and a node that is silently slow."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from time import sleep
from unittest import mock

from corpus import DATA, Corpus
from rig import CORES, NODE, PROGRAMS, SCRATCH, Process, cluster, race, run, show, timed

TASKS = 5000
SKIPPED = "skipped: there is no `hq` on the PATH"
# With exactly one argument, as every tool gives it, GNU's `true` loads the locale. Under `C` there is none to load.
TRUE = ["/bin/true", "1"]


@contextlib.contextmanager
def hyperqueue(workers: int) -> Iterator[list[object]]:
    """A server with no journal, which is its quickest, and workers that share the cores. Yields how to submit."""
    hq: list[object] = ["hq", "--server-dir", tempfile.mkdtemp(dir=SCRATCH)]

    def start(*words: object) -> subprocess.Popen[bytes]:
        return subprocess.Popen([*map(str, [*hq, *words])], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    processes = [start("server", "start", "--host", "127.0.0.1")]
    try:
        run(*hq, "server", "wait")
        processes += [start("worker", "start", "--cpus", CORES // workers) for _ in range(workers)]
        run(*hq, "worker", "wait", workers)
        yield [*hq, "submit", "--wait", "--stdout=none", "--stderr=none"]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def rested(contender: Callable[[], float]) -> Callable[[], float]:
    """HyperQueue schedules at most every 20 ms, so a job that follows another at once is not a lone one."""

    def after_a_rest() -> float:
        sleep(0.1)
        return contender()

    return after_a_rest


def many_commands(locale: str) -> None:
    """HyperQueue's docs give a machine one worker. One for each core is quicker, so both are timed."""
    numbers = SCRATCH / "numbers"
    numbers.write_text("".join(f"{number}\n" for number in range(TASKS)))
    job, work = ["--map", "/bin/true", "::::", numbers], f"Under `{locale}`, against"
    peers = {
        "a bare loop of `posix_spawn`": (timed(PROGRAMS["kernels"], "spawn", TASKS), "0.85 or more"),
        "`xargs -n1`": (timed("xargs", "-a", numbers, f"-P{CORES}", "-n1", "/bin/true"), "1 or more"),
    }
    setups = {"`hq submit --array`": (1, "2.5 or more"), "`hq` with a worker for each core": (CORES, "")}
    with mock.patch.dict(os.environ, LC_ALL=locale), cluster(), contextlib.ExitStack() as stack:
        for name, (workers, target) in setups.items():
            if shutil.which("hq"):
                submit = stack.enter_context(hyperqueue(workers))
                peers[name] = (timed(*submit, f"--array=1-{TASKS}", *TRUE), target)
            else:
                show(f"{work} {name}", SKIPPED)
        contenders = [contender for contender, _ in peers.values()]
        remote, local, *others = race(timed(NODE, "submit", *job), timed(NODE, "run", *job), *contenders, times=5)
        parallel = timed("parallel", "--will-cite", f"-j{CORES}", "/bin/true", ":::", *range(1000))
        peers["GNU parallel"] = (parallel, "")
        others.append(parallel() * TASKS / 1000)
    for (name, (_, target)), seconds in zip(peers.items(), others, strict=True):
        show(f"{work} {name}", f"{TASKS / remote:,.0f} a second; {TASKS / seconds:,.0f}", seconds / remote, target)
    show(f"Under `{locale}`, `run` against `submit`", f"{TASKS / local:,.0f} a second", remote / local)


def lone_command() -> None:
    work = "One `/bin/true`, the whole `submit`, against `hq submit --wait`"
    if not shutil.which("hq"):
        show(work, SKIPPED)
        return
    with cluster(), hyperqueue(1) as submit:
        lone = timed(NODE, "submit", "--map", "/bin/true", ":::", 1)
        ours, theirs = race(rested(lone), rested(timed(*submit, *TRUE)), times=101)
    show(work, f"{ours * 1e3:.1f} ms; {theirs * 1e3:.1f} ms", theirs / ours, "over 1")


def start_up() -> None:
    tiny = DATA / "samples" / "hotel.txt"
    brief = [timed(NODE, "run", tiny), timed(NODE, "submit", tiny), timed(NODE, "status"), timed(NODE, "--version")]
    with cluster():
        local, remote, status, version, rg = race(*brief, timed("rg", "-c", "room", tiny), times=101)
    show("One tiny file, `run`, over `rg`", f"{local * 1e3:.1f} ms; `rg` {rg * 1e3:.1f} ms", local / rg, "under 3")
    show("The same, `submit`", f"{remote * 1e3:.1f} ms", remote / rg)
    show("`status`, and `--version`", f"{status * 1e3:.1f} ms; {version * 1e3:.1f} ms")


def commands(_: Corpus) -> None:
    for locale in ["C", "C.UTF-8"]:
        many_commands(locale)
    lone_command()
    start_up()


def straggler(_: Corpus) -> None:
    """Tasks sleep, so that four nodes on fewer cores do not slow each other. Each node has its own time for that."""
    tasks, times = 160, [1.0, 0.1, 0.1, 0.1]
    ideal, taken = tasks / sum(1 / time for time in times), {}
    for policy, repeats in [("adaptive", 3), ("random", 1), ("load-balancing", 1)]:
        with cluster([], policy) as processes:
            for time in times:
                os.environ["TASK_TIME"] = str(time)
                processes.append(Process("--role", "compute", "--allow-commands", "--threads", 1))
            processes[0].logs("joined", len(times))
            job = timed(NODE, "submit", "--map", ": {}; exec sleep $TASK_TIME", ":::", *range(tasks))
            [taken[policy]] = race(job, times=repeats)
    ours, work = taken.pop("adaptive"), f"{tasks} commands, one of four nodes silently ten times slower"
    show(f"{work}: `adaptive` over the ideal", f"{ours:.2f} s; {ideal:.2f} s", ours / ideal, "1.1 or less")
    figures = ", ".join(f"`{policy}` {seconds:.1f} s" for policy, seconds in taken.items())
    show("The same, against the better specified policy", figures, min(taken.values()) / ours)
