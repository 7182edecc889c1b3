"""The sentiment job on Apache Spark, with Evenkeel's own kernel and order.

    spark-submit deploy/spark_job.py books/ --output ranking.json --format json

Each partition goes through `evenkeel score`, and the driver's `evenkeel rank` orders the records.
Every executor needs the program and the same view of the files.
"""
import argparse
import os
import subprocess
import sys

from pyspark.sql import SparkSession


def files_under(path):
    """As Evenkeel lists them: regular files, without hidden entries, through links but not round loops."""

    def walk(folder, ancestors):
        if (real := os.path.realpath(folder)) not in ancestors:
            for entry in os.scandir(folder):
                if entry.name.startswith(b"."):
                    continue
                if os.path.isdir(entry.path):
                    yield from walk(entry.path, ancestors | {real})
                elif os.path.isfile(entry.path) or not os.path.exists(entry.path):
                    yield entry.path

    return walk(path, frozenset()) if os.path.isdir(path) else [path]


def score(command, directory, paths):
    paths = list(paths)
    scored = subprocess.run(command, input=b"\0".join(paths), capture_output=True, cwd=directory, check=False)
    records = scored.stdout.splitlines(keepends=True)
    # Exit status 1 is for files that could not be read, and their records say so.
    if scored.returncode not in (0, 1) or len(records) != len(paths):
        raise RuntimeError(f"{command[0]} failed: {scored.stderr.decode(errors='replace')}")
    return records


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=os.fsencode)
    parser.add_argument("--evenkeel", default="evenkeel", help="the program, on the driver and the executors")
    for option in ["words", "encoding", "positive", "negative", "format", "output"]:
        parser.add_argument(f"--{option}")
    options = vars(parser.parse_args())
    flags = lambda *names: [f"--{name}={options[name]}" for name in names if options[name]]

    # The first of paths that are equal once absolute stands for them all.
    paths = {}
    for path in (file for given in options["paths"] for file in files_under(given)):
        paths.setdefault(os.path.abspath(path), path)
    if not paths:
        parser.error("there are no input files in those paths")

    spark = SparkSession.builder.appName("evenkeel").getOrCreate().sparkContext
    command, directory = [options["evenkeel"], "score", "--null", *flags("words", "encoding", "positive", "negative")], os.getcwd()
    partitions = spark.parallelize(list(paths.values()), min(len(paths), 4 * spark.defaultParallelism))
    records = partitions.mapPartitions(lambda paths: score(command, directory, paths)).collect()
    spark.stop()
    sys.exit(subprocess.run([options["evenkeel"], "rank", *flags("format", "output")], input=b"".join(records), check=False).returncode)


if __name__ == "__main__":
    main()
