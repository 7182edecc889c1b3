"""`--split` and `--by-key`, beside GNU parallel, `sort` and Spark."""

import os
import pathlib
import random
import sys

from corpus import Corpus
from rig import CORES, NODE, SCRATCH, cluster, race, run, show, timed

WORDS = r"tr -cs A-Za-z '\n'"
SORT = "LC_ALL=C sort -S2G"


def seconds(*lines: str, times: int = 5) -> list[float]:
    """Races shell lines, which must all print the same."""
    sums = {line: run("bash", "-c", f"set -o pipefail; {line} | md5sum")[1] for line in lines}
    assert len(set(sums.values())) == 1, sums
    return list(race(*(timed("bash", "-c", line) for line in lines), times=times))


def text(corpus: Corpus, megabytes: int) -> pathlib.Path:
    def write(path: pathlib.Path) -> None:
        with path.open("wb") as file:
            file.writelines(corpus.text for _ in range(megabytes * 10**6 // len(corpus.text) + 1))
            file.truncate(megabytes * 10**6)

    return pathlib.Path(corpus.make(f"text-{megabytes}", write))


def distinct(corpus: Corpus, megabytes: int) -> pathlib.Path:
    def write(path: pathlib.Path) -> None:
        rng = random.Random(megabytes)
        with path.open("w") as file:
            file.writelines(f"{rng.getrandbits(48):012x}\t{line % 10**6:06}\n" for line in range(megabytes * 50_000))

    return pathlib.Path(corpus.make(f"distinct-{megabytes}", write))


def split(corpus: Corpus) -> None:
    file, upper, parallel = text(corpus, 400), "tr a-z A-Z", "parallel --will-cite -k --block 10M"
    job = f"--split 10M --map '{upper}'"
    with cluster():
        ours, submit, theirs = seconds(
            f"{NODE} run {file} {job}",
            f"{NODE} submit {file} {job}",
            f"{parallel} --pipepart -a {file} {upper}",
            times=9,
        )
    figures = f"{ours:.2f} s; {theirs:.2f} s"
    show("400 MB through `tr`, `run`, against `parallel --pipepart -k`", figures, theirs / ours, "2 or more")
    show("The same, `submit`, which keeps the output on disk", f"{submit:.2f} s", theirs / submit)
    ours, theirs = seconds(f"cat {file} | {NODE} run - {job}", f"cat {file} | {parallel} --pipe {upper}", times=9)
    show("From a pipe, against `parallel --pipe -k`", f"{ours:.2f} s; {theirs:.2f} s", theirs / ours, "2 or more")

    log = SCRATCH / "joblog"
    elapsed = timed(NODE, "run", file, "--split", "10M", "--map", "gzip -1", "--joblog", log)()
    busy = sum(float(row.split(",")[7]) for row in log.read_text().splitlines()[1:])
    show("Through `gzip -1`, its share of all the cores", f"{elapsed:.1f} s", busy / elapsed / CORES, "0.9 or more")


def with_memory(line: str) -> tuple[float, float]:
    """Its seconds, and the megabytes of its largest process."""
    elapsed, _ = run("bash", "-c", f"/usr/bin/time -f %M -o {SCRATCH}/peak {line} > /dev/null")
    return elapsed, int((SCRATCH / "peak").read_text()) * 1024 / 1e6


def keys(corpus: Corpus) -> None:
    file, counts = text(corpus, 200), f"--split 16M --map \"{WORDS}\" --by-key --reduce 'uniq -c'"
    with cluster():
        ours, auto, submit, theirs = seconds(
            # The first row counts empty lines, which depend on where pieces start.
            f"{NODE} run {file} {counts} | sed 1d",
            f"{NODE} run {file} {counts} --reducers auto | sed 1d",
            f"{NODE} submit {file} {counts} | sed 1d",
            f'parallel --will-cite -k --pipepart --block 16M -a {file} "{WORDS}" | {SORT} | uniq -c | sed 1d',
            times=3,
        )
    figures = f"{ours:.2f} s; {theirs:.1f} s"
    show("Word count of 200 MB, against GNU parallel with `sort`", figures, theirs / ours, "4 or more")
    show("The same, `--reducers auto`", f"{auto:.2f} s", theirs / auto)
    show("The same, `submit` with one reducer", f"{submit:.2f} s", theirs / submit)

    peer, result = pathlib.Path(__file__).parent / "peers" / "spark_words.py", SCRATCH / "spark"
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
    spark = float(run(sys.executable, peer, file, result, CORES, env=environment, cwd=SCRATCH)[1].split()[-1])
    rows = [row.split() for row in run("bash", "-c", f"{NODE} run {file} {counts}")[1].splitlines()]
    theirs_rows = "".join(part.read_text() for part in sorted(result.glob("part-*"))).split()
    assert [f"{row[1]},{row[0]}" for row in rows if len(row) == 2] == theirs_rows
    show("The same, `run`, against Spark's DataFrames, warm", f"Spark {spark:.1f} s", spark / ours, "2 or more")

    lines, identity = distinct(corpus, 200), "--split 16M --map cat --by-key --reduce cat"
    different, theirs = seconds(f"{NODE} run {lines} {identity}", f"{SORT} -s -t $'\\t' -k1,1 {lines}", times=3)
    figures = f"{different:.2f} s; {theirs:.2f} s"
    show("200 MB of keys that are all different, against `sort`", figures, theirs / different, "1 or more")
    for name, larger, job, before in [
        ("the word count", text(corpus, 2000), counts, ours),
        ("the different keys", distinct(corpus, 2000), identity, different),
    ]:
        elapsed, megabytes = with_memory(f"{NODE} run {larger} {job}")
        show(f"Ten times {name}", f"{elapsed:.1f} s; {megabytes:.0f} MB", elapsed / before, "12 or less; 256 MB")

    with cluster() as (server, _):
        timed("bash", "-c", f"{NODE} submit {distinct(corpus, 2000)} {identity} --reducers 8")()
        ticks = pathlib.Path(f"/proc/{server.popen.pid}/stat").read_text().split()[13:15]
        busy = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        figures = f"{busy:.1f} s of one core, or {2000 / busy:.0f} MB/s; {server.peak_megabytes():.0f} MB"
    show("The server's part in those 2 GB, through `submit` with 8 reducers", figures)
