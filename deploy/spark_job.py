"""Evenkeel's jobs on Apache Spark, with the same results.

    spark-submit deploy/spark_job.py books/ --output ranking.json --format json
    spark-submit deploy/spark_job.py books/ --map ./mapper.py --reduce ./reducer.py --by-key --reducers 64

For a ranking, each partition goes through `evenkeel score`, and the driver's `evenkeel rank` orders the records.
For commands, the driver's `evenkeel run --dry-run` lists the map tasks, and Spark shuffles their lines.
Every executor needs the same view of the files, and for a ranking the program and the word lists.
"""

from __future__ import annotations

import argparse
import bisect
import contextlib
import errno
import json
import os
import re
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from pyspark import StorageLevel
from pyspark.sql import SparkSession

# Device and inode, which find a file under any of its names.
Identity = tuple[int, int]

# A line's key, its map task, and its place in that task's output.
Order = tuple[bytes, int, int]

SAMPLES_A_REDUCER = 100
OUR_FOLDERS = "evenkeel@"
FOR_SCORING = ["method", "lexicon", "explain", "words", "encoding", "positive", "negative"]


class UsageError(Exception):
    """A mistake that is found before Spark starts."""


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def identity(path: str) -> Identity | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def ask(*command: str) -> str:
    """What a command with no input prints. Its failure is the user's mistake."""
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode != 0:
        raise UsageError(done.stderr.decode(errors="replace").strip().removeprefix("error: "))
    return os.fsdecode(done.stdout)


def home(variable: str, under_home: str) -> str:
    given = os.environ.get(variable, "")
    return os.path.join(given if os.path.isabs(given) else os.path.expanduser(f"~/{under_home}"), "evenkeel")


def own_files(program: str, output: str | None) -> set[Identity]:
    """Evenkeel's folders and key, and whatever this command writes."""
    config = home("XDG_CONFIG_HOME", ".config")
    paths = [config, home("XDG_STATE_HOME", ".local/state")]
    # spark-submit's JVM is our parent. It relays what we print, so it holds the user's redirections.
    paths += [f"/proc/{process}/fd/{stream}" for process in (os.getpid(), os.getppid()) for stream in (1, 2)]
    if key := re.search(r'^key = ("(?:[^"\\]|\\.)*")', ask(program, "config"), re.MULTILINE):
        start = "" if "EVENKEEL_KEY" in os.environ else config
        paths.append(os.path.join(start, os.path.expanduser(json.loads(key[1]))))
    if output is not None:
        paths.append(output)
    return {found for found in map(identity, paths) if found}


def check_output(output: str, read: Iterable[str]) -> None:
    """Refuses a result that could not be written, or that would replace a file named for reading."""
    real = Path(os.path.realpath(output))
    if real.is_dir() or output.endswith("/"):
        raise UsageError(f"cannot write {output}: it is a directory")
    if os.path.exists(output) and not os.path.isfile(output):
        return
    if not os.access(real.parent, os.W_OK) or (real.exists() and not os.access(real, os.W_OK)):
        raise UsageError(f"cannot write {output}: it is read-only, or its directory does not exist")
    if not real.exists():
        return
    for path in read:
        named = Path(os.path.realpath(path))
        if named == real:
            raise UsageError(f"{path} is both read and written by this command; write the result elsewhere")
        if named in real.parents:
            warn(f"{output} will be replaced, so it is not an input")


def walk(path: str, ours: set[Identity], ancestors: frozenset[Identity] = frozenset()) -> Iterator[str]:
    """The regular files at or under a path. What cannot be examined is listed, so that it fails as a task."""
    try:
        status = os.stat(path)
        found = status.st_dev, status.st_ino
        if found in ours:
            return
        if found in ancestors:
            raise OSError(errno.ELOOP, path)
        if stat.S_ISREG(status.st_mode):
            yield path
        elif stat.S_ISDIR(status.st_mode) and not os.path.basename(path).startswith(OUR_FOLDERS):
            for name in os.listdir(path):
                if not name.startswith("."):
                    yield from walk(os.path.join(path, name), ours, ancestors | {found})
    except OSError as error:
        if error.errno == errno.ELOOP:
            warn(f"{path} is a loop of links, and is not followed")
        else:
            yield path


def list_inputs(paths: Iterable[str], ours: set[Identity]) -> list[bytes]:
    """The files that `evenkeel run` would take from these paths."""
    # The first of paths that are equal once absolute stands for them all. Path keeps `..`, which
    # leads elsewhere after a link.
    inputs: dict[Path, bytes] = {}
    here = Path.cwd()
    for path in paths:
        mode = os.stat(path).st_mode
        if not stat.S_ISDIR(mode) and not stat.S_ISREG(mode):
            raise UsageError(f"cannot read {path}: it is not a regular file or a directory")
        if identity(path) in ours or any(part.startswith(OUR_FOLDERS) for part in Path(path).parts):
            warn(f"{path} is left out, because it is one of this program's own files")
            continue
        if stat.S_ISDIR(mode):
            # A directory that the user named must be readable.
            os.scandir(path).close()
        for file in walk(path, ours):
            inputs.setdefault(here / file, os.fsencode(file))
    if not inputs:
        raise UsageError("there are no input files in those paths (hidden ones do not count)")
    return list(inputs.values())


def score(command: list[str], directory: str, partition: Iterable[bytes]) -> list[bytes]:
    paths = list(partition)
    scored = subprocess.run(command, input=b"\0".join(paths), capture_output=True, cwd=directory, check=False)
    records = scored.stdout.splitlines(keepends=True)
    # Exit status 1 is for files that could not be read, and their records say so.
    if scored.returncode not in (0, 1) or len(records) != len(paths):
        raise RuntimeError(f"{command[0]} failed: {scored.stderr.decode(errors='replace')}")
    return records


def score_on_spark(command: list[str], paths: list[bytes]) -> list[bytes]:
    directory = os.getcwd()
    spark = SparkSession.builder.appName("evenkeel").getOrCreate().sparkContext
    partitions = spark.parallelize(paths, min(len(paths), 4 * spark.defaultParallelism))
    records: list[bytes] = partitions.mapPartitions(lambda partition: score(command, directory, partition)).collect()
    spark.stop()
    return records


def pipe(command: str, directory: str, lines: IO[bytes] | None = None, ok_exit: Iterable[int] = ()) -> IO[bytes]:
    """What a shell line prints, in a temporary file that is ready to be read."""
    output = tempfile.TemporaryFile()  # noqa: SIM115
    stdin = lines or subprocess.DEVNULL
    done = subprocess.run(["bash", "-c", command], stdin=stdin, stdout=output, cwd=directory, check=False)
    if done.returncode not in (0, *ok_exit):
        raise RuntimeError(f"exit status {done.returncode} from {command}")
    output.seek(0)
    return output


def map_task(options: argparse.Namespace, directory: str, command: str, task: int) -> Iterator[tuple[Order, bytes]]:
    output = pipe(command, directory, ok_exit=options.ok_exit)
    if options.combine and os.fstat(output.fileno()).st_size:
        output = pipe(options.combine, directory, pipe("LC_ALL=C sort -s -t $'\\t' -k1,1", directory, output))
    with output:
        for place, ended in enumerate(output):
            line = ended.removesuffix(b"\n")
            yield (line.partition(b"\t")[0], task, place), line


def reduce_task(command: str, directory: str, share: Iterable[tuple[Order, bytes]], must_run: bool) -> Iterator[bytes]:
    with tempfile.TemporaryFile() as lines:
        lines.writelines(line + b"\n" for _, line in share)
        if lines.tell() or must_run:
            lines.seek(0)
            with pipe(command, directory, lines) as output:
                yield from iter(lambda: output.read(1 << 20), b"")


def reduce_on_spark(options: argparse.Namespace, commands: list[str], to: IO[bytes]) -> None:
    directory = os.getcwd()
    spark = SparkSession.builder.appName("evenkeel").getOrCreate().sparkContext
    reducers = spark.defaultParallelism if options.reducers == "auto" else int(options.reducers or 1)
    tasks = spark.parallelize(list(enumerate(commands)), min(len(commands), 4 * spark.defaultParallelism))
    lines = tasks.flatMap(lambda task: map_task(options, directory, task[1], task[0])).persist(StorageLevel.DISK_ONLY)
    count = lines.count()

    # Spark's own range partitioner would cut by the whole order, and so through a key.
    sample = lines.sample(False, min(1, SAMPLES_A_REDUCER * reducers / max(count, 1)))
    keys = sorted(sample.map(lambda line: line[0][0]).collect()) if reducers > 1 else []
    boundaries = sorted({keys[share * len(keys) // reducers] for share in range(1, reducers) if keys})
    shares = lines.repartitionAndSortWithinPartitions(
        len(boundaries) + 1, lambda order: bisect.bisect(boundaries, order[0])
    )
    outputs = shares.mapPartitions(lambda share: reduce_task(options.reduce or "cat", directory, share, count == 0))
    # Every reducer must have succeeded before anything is printed.
    outputs.persist(StorageLevel.DISK_ONLY).count()
    to.writelines(outputs.toLocalIterator())
    spark.stop()


def flags(options: argparse.Namespace, *names: str) -> list[str]:
    given = [(name, getattr(options, name)) for name in names]
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in given if value]


def list_commands(options: argparse.Namespace, output: str | None) -> list[str]:
    """The map tasks, as lines for a shell."""
    if not options.by_key or "\n" in options.map or "-" in options.paths:
        raise UsageError("on Spark, --map needs --by-key, a command of one line, and files to read")
    job = flags(options, "map", "reduce", "combine", "reducers", "split", "header")
    job += ["--by-key", "--dry-run", *([f"--output={output}"] if output else [])]
    # A line that may end with a comment has its closing bracket on the next.
    commands = re.split(r"\n(?!\))", ask(options.evenkeel, "run", *job, "--", *options.paths).removesuffix("\n"))
    if options.split and any(re.search(r" # on [1-9]\d* bytes of .*, from byte \d+$", line) for line in commands):
        raise UsageError("on Spark, --split needs plain files; unpack them, or leave it out and unpack in --map")
    return commands


@contextlib.contextmanager
def replacing(output: str | None) -> Iterator[IO[bytes]]:
    """A file keeps what it had until the result is whole."""
    if output is None or (os.path.exists(output) and not os.path.isfile(output)):
        with open(output or sys.stdout.fileno(), "ab", closefd=output is not None) as stream:
            yield stream
        return
    real = Path(os.path.realpath(output))
    with tempfile.TemporaryDirectory(prefix=".evenkeel", dir=real.parent) as folder:
        with open(Path(folder, real.name), "wb") as draft:
            yield draft
            draft.flush()
            os.fsync(draft.fileno())
        os.replace(draft.name, real)


def rank(options: argparse.Namespace, output: str | None) -> int:
    scorer = [options.evenkeel, "score", "--null", *flags(options, *FOR_SCORING)]
    ranker = [options.evenkeel, "rank", *flags(options, "format")]
    # With no input, these only check their options.
    ask(*scorer)
    ask(*ranker)
    records = score_on_spark(scorer, list_inputs(options.paths, own_files(options.evenkeel, output)))
    if output is not None:
        # A job that could read nothing should not cost the user an earlier result.
        is_worthless = os.path.isfile(output) and all(record.split(b"\t")[1] == b"failed" for record in records)
        ranker.append(f"--output={os.devnull if is_worthless else output}")
    return subprocess.run(ranker, input=b"".join(records), check=False).returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--evenkeel", default="evenkeel", help="the program, on the driver and the executors")
    parser.add_argument("--output", "-o")
    for_ranking = [*FOR_SCORING, "format"]
    for_commands = ["map", "reduce", "combine", "reducers", "split"]
    for option in for_ranking + for_commands:
        parser.add_argument(f"--{option}")
    parser.add_argument("--by-key", action="store_true")
    parser.add_argument("--header", action="store_true")
    parser.add_argument("--ok-exit", type=lambda text: [int(status) for status in text.split(",")], default=[])
    options = parser.parse_intermixed_args()
    if strays := flags(options, *(for_ranking if options.map else [*for_commands, "by_key", "header", "ok_exit"])):
        parser.error(f"{strays[0].replace('_', '-')} {'is not for' if options.map else 'needs'} --map")

    output = None if options.output in ("-", "/dev/stdout") else options.output
    try:
        if output is not None:
            check_output(output, filter(None, [*options.paths, options.positive, options.negative, options.lexicon]))
        if options.map is None:
            return rank(options, output)
        commands = list_commands(options, output)
        with replacing(output) as to:
            reduce_on_spark(options, commands, to)
    except (UsageError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
