"""The benchmark's sections. `benches/run` installs what they need, and calls this."""
import argparse
import pathlib
import shutil
import sys
import time

import commands
import large_inputs
import page
import scored_rows
from corpus import DATA, HOME, Corpus
from rig import CORES, NODE, PROGRAMS, SCRATCH, Process, cluster, counted, job, race, ring, run, show, timed, totals

PEERS = pathlib.Path(__file__).parent / "peers"
SECTIONS = {}


def section(function):
    SECTIONS[function.__name__] = function


def size(path):
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def hyperscan(corpus):
    """Its counts, and its bytes a second on one core."""
    counts, seconds = counted(HOME / "hyperscan", DATA / "positive.txt", DATA / "negative.txt", corpus.plain())
    return counts, size(corpus.plain()) / seconds


@section
def counter(corpus):
    def rate(rule, text, *positive):
        counts, seconds = counted(PROGRAMS["kernels"], "count", rule, text, *positive)
        return counts, size(text) / seconds

    text = corpus.plain()
    cases = [("letters", text), ("hyphenated", text), ("letters", corpus.curly()), ("letters", corpus.utf16())]
    cases += [("letters", *corpus.cyrillic()), ("letters", text, corpus.large_list())]
    # A shared core's speed changes by half within seconds, so they take turns. The best of all the turns would favour
    # whichever is short enough to fit a quiet moment.
    rounds = [[hyperscan(corpus), *(rate(*case) for case in cases)] for _ in range(25)]
    medians = [sorted(results, key=lambda result: result[1])[len(results) // 2] for results in zip(*rounds)]
    (expected, peer), (counts, plain), (_, hyphenated), curly, utf16, cyrillic, large_list = medians
    assert counts == expected
    show("The counter, one core", f"{plain / 1e6:.0f} MB/s; Hyperscan {peer / 1e6:.0f} MB/s", plain / peer, "8 or more")
    show("The same, `--words hyphenated`", f"{hyphenated / 1e6:.0f} MB/s", hyphenated / peer, "5 or more")
    others = [
        ("Curly quotes and accents", curly, None, "0.7 or more"),
        ("UTF-16", utf16, expected, "0.25 or more"),
        ("Cyrillic text and list", cyrillic, [expected[0], 0], "0.4 or more"),
        ("A list of 200,000 words", large_list, None, "0.4 or more"),
    ]
    for name, (counts, other), expected, target in others:
        assert expected in (None, counts), name
        show(f"{name}, over ASCII", f"{other / 1e6:.0f} MB/s", other / plain, target)


@section
def books(corpus):
    folder = corpus.library()
    contenders = [timed(NODE, command, folder) for command in ("run", "submit", "score")]
    with cluster():
        ours = totals(job("run", folder))
        assert totals(job("submit", folder)) == ours
        local, remote, score, scan = race(*contenders, lambda: size(folder) / hyperscan(corpus)[1] / CORES, times=15)
    for name, seconds in [("run", local), ("submit", remote), ("score", score)]:
        show(f"{size(folder) / 1e6:.0f} MB of books, `{name}`", f"{seconds:.3f} s; Hyperscan's scan on {CORES} cores {scan:.3f} s", scan / seconds, "4 or more")
    for engine, program in [("ray", "a Python counter on Ray"), ("dask", "a Python counter on Dask"), ("polars", "Python and Polars")]:
        counts, seconds = counted(sys.executable, PEERS / "engines.py", engine, folder)
        assert counts == ours, engine
        show(f"The slower of `run` and `submit`, against {program}", f"{engine.title()} {seconds:.2f} s", seconds / max(local, remote), "30 or more")


@section
def small(corpus):
    folder = corpus.small(100_000)
    engines = {engine: counted(sys.executable, PEERS / "engines.py", engine, folder) for engine in ("ray", "dask")}
    with cluster():
        assert all(counts == totals(job("submit", folder)) for counts, _ in engines.values())
        remote, local, rg = race(timed(NODE, "submit", folder), timed(NODE, "run", folder), timed("rg", "-c", "zzqzzq", folder, ok=[1]), times=31)
        drawn = ["--timeline", SCRATCH / "timeline.svg"]
        options = [[], ["--format", "json"], ["--format", "csv"], drawn]
        table, *others = race(*(timed(NODE, "submit", folder, *option) for option in options), times=5)
    show("100,000 files of 1 KB, `submit`, over `rg`", f"{remote:.2f} s; `rg -c` {rg:.2f} s", remote / rg, "1.3 or less")
    show("The same, `run`", f"{local:.2f} s", local / rg)
    for engine, (_, seconds) in engines.items():
        show(f"`submit` on them, against a Python counter on {engine.title()}", f"{engine.title()} {seconds:.2f} s", seconds / remote)
    for name, seconds in zip(["JSON", "CSV", "`--timeline`"], others):
        show(f"With {name}, over a table", f"{seconds:.2f} s", seconds / table)
    (SCRATCH / "records").write_text(run(NODE, "score", folder)[1])
    score, rank, sort = race(timed(NODE, "score", folder), timed(NODE, "rank", SCRATCH / "records"), timed("sort", "-k2,2gr", SCRATCH / "records"))
    show("`score` on them, over `rg`", f"{score:.2f} s", score / rg)
    show("`rank` on their records, over `sort -g`", f"{rank:.3f} s; `sort` {sort:.3f} s", rank / sort)


@section
def large(corpus):
    file, tenth, skewed = corpus.one_line(2_000_000_000), corpus.one_line(200_000_000), corpus.skewed()
    assert totals(job("run", file)) == totals(job("run", file, "--threads", 1))
    one, every, smaller = race(timed(NODE, "run", file, "--threads", 1), timed(NODE, "run", file), timed(NODE, "run", tenth), times=5)
    show(f"One 2 GB line, {CORES} threads against 1", f"{every:.2f} s; {one:.2f} s", one / every, "every core")
    show("Its time over that of a tenth of it", f"{smaller:.3f} s for 200 MB", every / smaller, "11 or less")
    with cluster() as (_, node):
        job("submit", file)
        show("The node's memory for it", f"{node.peak_megabytes():.0f} MB", target="under 64 MB")
    uneven, even = race(timed(NODE, "run", skewed), timed(NODE, "run", corpus.library()))
    rate = size(skewed) / uneven
    show("5,000 files of 2 KB to 100 MB, byte rate over books'", f"{rate / 1e6:.0f} MB/s", rate / (size(corpus.library()) / even))


section(commands.commands)


@section
def lists(_):
    numbers = SCRATCH / "numbers"
    numbers.write_text("".join(f"{number}\n" for number in range(2_000_000)))
    line = f"{NODE} run --batch auto --map /bin/echo < {numbers}"
    assert run("sh", "-c", line)[1].split() == numbers.read_text().split()
    ours, xargs = race(timed("sh", "-c", line), timed("sh", "-c", f"xargs -P{CORES} /bin/echo < {numbers}"))
    parallel = timed("sh", "-c", f"parallel --will-cite -k -X /bin/echo < {numbers}")()
    for name, seconds, target in [("`xargs -P`, out of order", xargs, "1 or more"), ("`parallel -k -X`", parallel, "60 or more")]:
        show(f"2,000,000 arguments, `--batch auto`, against {name}", f"{ours:.2f} s; {seconds:.2f} s", seconds / ours, target)

    def first_of_a_million(waits):
        began, values = time.time(), [":::", *range(1000)]
        with (SCRATCH / "starts").open("w") as starts:
            process = Process("run", "--map", "date +%s.%N; : {}", *values, *values, stdout=starts)
        time.sleep(waits)
        megabytes = process.peak_megabytes()
        process.kill()
        shutil.rmtree(SCRATCH / "evenkeel")
        return float((SCRATCH / "starts").read_text().split()[0]) - began, megabytes

    first, megabytes = race(lambda: first_of_a_million(0.5)[0])[0], first_of_a_million(20)[1]
    show("1,000,000 tasks from `:::`", f"the first starts after {first * 1e3:.0f} ms; {megabytes:.0f} MB after 20 s", target="100 ms; 400 MB")


section(large_inputs.split)
section(large_inputs.keys)
section(scored_rows.rows)
section(page.dashboard)
section(commands.straggler)


@section
def policies(corpus):
    folder = corpus.library()
    expected = job("run", folder)["files"]

    def measure(policy, probabilities, times):
        with cluster([["--load-probability", probability] for probability in probabilities], policy):
            results = sorted((job("submit", folder) for _ in range(times)), key=lambda result: result["elapsed_seconds"])
        assert all(result["files"] == expected for result in results)
        attempts = sum(node["attempts"] for result in results for node in result["nodes"]) / times / (len(expected) + 1)
        return results[times // 2]["elapsed_seconds"], attempts

    for probabilities in [[0.2] * 4, [0.5] * 4, [0.8] * 4, [0.1, 0.5, 0.2, 0.9], [0.8, 0.6, 0.5, 0.2]]:
        (ours, attempts), (random, _), (balancing, _) = (measure(policy, probabilities, times) for policy, times in [("adaptive", 5), ("random", 1), ("load-balancing", 1)])
        figures = f"{ours:.3f} s, {attempts:.1f} attempts a task; `random` {random:.2f} s, `load-balancing` {balancing:.2f} s"
        show(f"`adaptive`, told of each delay, on {' '.join(map(str, probabilities))}", figures, min(random, balancing) / ours, "4 or more")
    (ours, attempts), (random, _) = (measure(policy, [0] * 4, 15) for policy in ["adaptive", "random"])
    show("`adaptive` with no load", f"{ours:.3f} s, {attempts:.3f} attempts a task; `random` {random:.3f} s", random / ours, "1 or more; under 1.02 attempts")

    waits = corpus.folder("waits", [b"10" if index == 50 else b"0.01" for index in range(201)])
    began = time.time()
    ends = sorted(float(line) - began for line in run(NODE, "run", waits, "--threads", 2, "--map", "sleep $(cat {}); date +%s.%N")[1].split())
    show("200 commands of 10 ms beside one of 10 s, two threads", f"the short ones end after {ends[-2]:.1f} s, the long one after {ends[-1]:.1f} s")


@section
def mining(_):
    rates = {name: float(rate) for name, rate in map(str.split, run(PROGRAMS["kernels"], "mine")[1].splitlines())}
    limit = rates.get("limit", float("nan"))
    show("The miner, one core, over the rounds-only limit", f"{rates['fastest'] / 1e6:.0f} MH/s; limit {limit / 1e6:.0f} MH/s", rates["fastest"] / limit)
    show("Its vector path, for CPUs without SHA-NI", f"{rates['vector'] / 1e6:.0f} MH/s", rates["vector"] / limit)
    tasks_a_second = []
    for nodes, threads, rounds, target in [(1, 1, 16, "0.85 or more"), (1, CORES, 32, "0.9 or more"), (10, 2, 4, "0.9 or more")]:
        rows, seconds, _ = ring(nodes, threads, rounds, 17)
        tasks_a_second.append(rows[-1][3] / seconds)
        cores = min(CORES, nodes * threads)
        show(f"A ring of {nodes}, pools of {threads}, over the limit", f"{tasks_a_second[-1]:,.0f} tasks a second", tasks_a_second[-1] * 2**17 / cores / limit, target)
    show(f"{CORES} threads against 1", "", tasks_a_second[1] / tasks_a_second[0], "1.85 or more, for 2")
    for nodes, rounds in [(10, 100), (100, 10)]:
        (*rows, total), seconds, verifying = ring(nodes, 2, rounds, 0)
        gap = max(abs(row[3] - total[3] / nodes) for row in rows)
        figures = f"{total[3] / seconds:,.0f} tasks a second; at most {gap:.1f} from the mean; {total[2] / total[3]:.1%} moved"
        show(f"A ring of {nodes}, {rounds} rounds, difficulty 0", figures, target="10 from the mean; 26% moved")
    show("`verify` on its lines", f"{total[3] / verifying:,.0f} a second")


@section
def scale(corpus):
    times = []
    for count in [100_000, 1_000_000]:
        folder = corpus.long_paths(count)
        with cluster() as (server, _):
            times += race(timed(NODE, "submit", folder), times=3)
            show(f"{count:,} files with 200-byte paths", f"{times[-1]:.2f} s; the server's memory {server.peak_megabytes():.0f} MB", times[-1] / times[0], "11 or less; 600 MB")
    with cluster([]) as processes:
        run(NODE, "submit", folder, "--detach")
        processes[0].kill()
        began = time.perf_counter()
        processes.append(Process("--role", "server"))
        processes[-1].logs("listening")
        show("Resuming that job after `kill -9`", f"{time.perf_counter() - began:.2f} s; {processes[-1].peak_megabytes():.0f} MB")
    with cluster([["--threads", 1]] * 200):
        result = job("submit", corpus.small(100_000))
        assert result["files"] == job("run", corpus.small(100_000))["files"]
        show("100,000 files on 200 node processes", f"{result['elapsed_seconds']:.2f} s; {sum(node['completed'] > 0 for node in result['nodes'])} nodes took part")
    for line in run(PROGRAMS["scale"])[1].splitlines():
        work, figures = line.split(": ")
        show(f"Simulated: {work}", figures, target="1.05 of the ideal" if "ideal" in figures else "over 90%")


@section
def hosts(_):
    """`benches/run` calls hosts.py afterwards, since sshd cannot work in our user namespace."""
    (HOME / "wants-hosts").touch()


def main():
    parser = argparse.ArgumentParser(prog="benches/run", description="Sections: " + ", ".join(SECTIONS))
    parser.add_argument("--books", help="a folder of real texts; without it, text is generated")
    parser.add_argument("--posts", help="JSON Lines with a short `text` in each; without it, rows are lines of the books")
    parser.add_argument("sections", nargs="*", metavar="SECTION")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {unknown.pop()}; the sections are {', '.join(SECTIONS)}")
    corpus = Corpus(arguments.books, arguments.posts)
    print("| Work | Measured | Ratio | Target |\n|---|---|---|---|")
    for name in arguments.sections or SECTIONS:
        SECTIONS[name](corpus)


main()
