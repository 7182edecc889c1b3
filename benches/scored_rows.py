"""`--column`, `--lexicon` and `--method vader`, beside VADER's other implementations, Polars and DuckDB."""

import csv
import io
import itertools
import json
import pathlib
import re
import sys
import textwrap

from corpus import DATA, Corpus
from large_inputs import text, with_memory
from rig import NODE, PROGRAMS, cluster, race, run, show, timed

ROWS = 1_500_000
PEER = [sys.executable, pathlib.Path(__file__).parent / "peers" / "rows.py"]
FORMATS = {"csv": "CSV", "jsonl": "JSON Lines"}


def table(corpus: Corpus, extension: str, rows: int = ROWS, is_plain: bool = False) -> pathlib.Path:
    """In a plain one, every engine finds the same words."""

    def write(path: pathlib.Path) -> None:
        texts = corpus.posts or textwrap.wrap(corpus.text[:3_000_000].decode(), 110)
        texts = [re.sub(r"[^\x01-\x7f]|(?<=[nN])'(?=[tT])", " ", it) for it in texts] if is_plain else texts
        numbered = zip(range(rows), itertools.cycle(texts))
        with path.open("w", newline="") as file:
            if extension == "csv":
                csv.writer(file).writerows(itertools.chain([("id", "text")], numbered))
            else:
                file.writelines(json.dumps({"id": n, "text": it}, ensure_ascii=False) + "\n" for n, it in numbered)

    name = f"{'posts' if corpus.posts else 'lines'}-{rows}{'-plain' if is_plain else ''}.{extension}"
    return pathlib.Path(corpus.make(name, write))


def counts(printed: str) -> list[list[str]]:
    return [row[2:4] for row in csv.reader(io.StringIO(printed))][1:]


def vader(corpus: Corpus, extension: str) -> None:
    file, name = table(corpus, extension), FORMATS[extension]
    job = [file, "--column", "text", "--method", "vader"]
    one, two, ran = race(*(timed(NODE, verb, *job, "-j", n) for verb, n in [("score", 1), ("score", 2), ("run", 2)]))
    crate = timed(PROGRAMS["kernels"], "vader", file)()
    python = 10 * timed(*PEER, "vader", table(corpus, extension, ROWS // 10))()
    figures = f"{ROWS / one:,.0f} rows a second; {ROWS / crate:,.0f}"
    show(f"VADER on {name}, one thread, against vader-sentimental", figures, crate / one, "10 or more")
    show(f"VADER on {name}, against vaderSentiment", f"{ROWS / python:,.0f} a second", python / one, "100 or more")
    show(f"VADER on {name}, two threads against one", f"{two:.2f} s; {one:.2f} s", one / two, "1.8 or more")
    with cluster():
        (submitted,) = race(timed(NODE, "submit", *job), times=3)
    show(f"VADER on {name}, `run` over `score`", f"{ran:.2f} s; `submit` {submitted:.2f} s", ran / two)


def rows(corpus: Corpus) -> None:
    sample = table(corpus, "csv", ROWS // 50, is_plain=True)
    for engine in ["polars", "duckdb"]:
        assert counts(run(*PEER, engine, sample)[1]) == counts(run(NODE, "score", sample, "--column", "text")[1])
    for extension, name in FORMATS.items():
        vader(corpus, extension)
        file = table(corpus, extension, is_plain=True)
        (ours,) = race(timed(NODE, "score", file, "--column", "text", "-j1"))
        polars, duckdb = race(timed(*PEER, "polars", file), timed(*PEER, "duckdb", file), times=1)
        figures = f"{ours:.2f} s; Polars {polars:.1f} s, DuckDB {duckdb:.1f} s"
        show(f"Counting {name}, one thread, against the faster", figures, min(polars, duckdb) / ours, "5 or more")

    score = [NODE, "score", text(corpus, 400), "-j1"]
    counted, weighed = race(timed(*score), timed(*score, "--lexicon", DATA / "vader" / "lexicon.txt"))
    figures = f"{weighed:.2f} s; {counted:.2f} s"
    show(
        "400 MB of books with VADER's words as `--lexicon`, against counting", figures, counted / weighed, "0.7 or more"
    )

    def write_huge(path: pathlib.Path) -> None:
        header, body = table(corpus, "csv").read_bytes().split(b"\n", 1)
        with path.open("wb") as file:
            file.writelines([header + b"\n", *[body] * (5 * 10**9 // len(body) + 1)])

    elapsed, megabytes = with_memory(f"{NODE} run {corpus.make('huge.csv', write_huge)} --column text")
    show("Counting a table of 5 GB, `run`", f"{elapsed:.1f} s; {megabytes:.0f} MB", target="under 128 MB")
