"""Short commands, a lone one, and a node that is silently slow."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from time import sleep

from corpus import DATA, Corpus
from rig import CORES, NODE, PROGRAMS, SCRATCH, Process, cluster, race, run, show, timed

TASKS = 5000
# Every tool gives it one argument. With exactly one, GNU's `true` loads its locale, and takes longer.
TRUE = ["/bin/true", "1"]
HQ_SUBMIT = ["hq", "submit", "--wait", "--stdout=none", "--stderr=none"]


@contextlib.contextmanager
def hyperqueue() -> Iterator[None]:
    """A server with no journal, which is its quickest, and one worker."""
    os.environ["HQ_SERVER_DIR"] = str(SCRATCH / "hq")

    def start(*words: object) -> subprocess.Popen[bytes]:
        return subprocess.Popen(["hq", *map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    processes = [start("server", "start", "--host", "127.0.0.1")]
    try:
        run("hq", "server", "wait")
        processes.append(start("worker", "start", "--cpus", CORES))
        run("hq", "worker", "wait", 1)
        yield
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


def commands(_: Corpus) -> None:
    numbers, tiny = SCRATCH / "numbers", DATA / "samples" / "hotel.txt"
    numbers.write_text("".join(f"{number}\n" for number in range(TASKS)))
    many = ["--map", "/bin/true", "::::", numbers]
    peers = {
        "a bare loop of `posix_spawn`": (timed(PROGRAMS["kernels"], "spawn", TASKS), "0.85 or more"),
        "`xargs -n1`": (timed("xargs", "-a", numbers, f"-P{CORES}", "-n1", "/bin/true"), "1 or more"),
    }
    with contextlib.ExitStack() as stack:
        stack.enter_context(cluster())
        if shutil.which("hq"):
            stack.enter_context(hyperqueue())
            peers["`hq submit --array`"] = (timed(*HQ_SUBMIT, f"--array=1-{TASKS}", *TRUE), "2.5 or more")
            lone = timed(NODE, "submit", "--map", "/bin/true", ":::", 1)
            ours, theirs = race(rested(lone), rested(timed(*HQ_SUBMIT, *TRUE)), times=101)
            work = "One `/bin/true`, the whole `submit`, against `hq submit --wait`"
            show(work, f"{ours * 1e3:.1f} ms; {theirs * 1e3:.1f} ms", theirs / ours, "over 1")
        else:
            show("Against HyperQueue", "skipped: there is no `hq` on the PATH")
        contenders = [contender for contender, _ in peers.values()]
        remote, local, *others = race(timed(NODE, "submit", *many), timed(NODE, "run", *many), *contenders, times=5)
        brief = [timed(NODE, "run", tiny), timed(NODE, "submit", tiny), timed(NODE, "status"), timed(NODE, "--version")]
        tiny_run, tiny_submit, status, version, rg = race(*brief, timed("rg", "-c", "room", tiny), times=101)
    peers["GNU parallel"] = (timed("parallel", "--will-cite", f"-j{CORES}", "/bin/true", ":::", *range(1000)), "")
    others.append(peers["GNU parallel"][0]() * TASKS / 1000)
    for (name, (__, target)), seconds in zip(peers.items(), others, strict=True):
        figures = f"{TASKS / remote:,.0f} a second; {TASKS / seconds:,.0f}"
        show(f"{TASKS:,} `/bin/true`, `submit`, against {name}", figures, seconds / remote, target)
    show("The same, `run`, against `submit`", f"{TASKS / local:,.0f} a second", remote / local)
    show(
        "One tiny file, `run`, over `rg`", f"{tiny_run * 1e3:.1f} ms; `rg` {rg * 1e3:.1f} ms", tiny_run / rg, "under 3"
    )
    show("The same, `submit`", f"{tiny_submit * 1e3:.1f} ms", tiny_submit / rg)
    show("`status`, and `--version`", f"{status * 1e3:.1f} ms; {version * 1e3:.1f} ms")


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
