"""The sentiment job on Ray, Dask or Polars: `engines.py ENGINE FOLDER`.

Prints the total positive and negative counts, and the best seconds of the job on an engine that is
already started and warm. They know only ASCII letters, which is less work than Evenkeel does.
"""
import collections
import os
import pathlib
import sys
import time

DATA = pathlib.Path(__file__).resolve().parents[2] / "data"
FOLD = bytes(byte | 32 if chr(byte).isalpha() and byte < 128 else 32 for byte in range(256))
CORES = len(os.sched_getaffinity(0))


def word_list(name):
    return frozenset(line for line in (DATA / name).read_bytes().splitlines() if line.isalpha())


def count(path, lists):
    seen = collections.Counter(pathlib.Path(path).read_bytes().translate(FOLD).split())
    return [sum(seen[word] for word in seen.keys() & words) for words in lists]


def count_all(paths, lists):
    return [count(path, lists) for path in paths]


def batches(paths):
    """Both engines' docs advise against many small tasks. Each core gets eight."""
    return [paths[start :: 8 * CORES] for start in range(8 * CORES)]


def on_ray(lists):
    import ray

    ray.init(num_cpus=CORES, include_dashboard=False, logging_level="ERROR", _node_ip_address="127.0.0.1")

    task, shared = ray.remote(count_all), ray.put(lists)
    return lambda paths: sum(ray.get([task.remote(batch, shared) for batch in batches(paths)]), [])


def on_dask(lists):
    from dask.distributed import Client

    client = Client(n_workers=CORES, threads_per_worker=1, dashboard_address=None)
    [shared] = client.scatter([lists], broadcast=True)
    return lambda paths: sum(client.gather(client.map(count_all, batches(paths), lists=shared, pure=False)), [])


def on_polars(lists):
    import polars as pl

    listed = [pl.Series([word.decode() for word in words]).implode() for words in lists]

    def job(paths):
        texts = pl.LazyFrame({"word": [pathlib.Path(path).read_bytes().translate(FOLD).decode() for path in paths]})
        words = texts.with_row_index().with_columns(pl.col("word").str.split(" ")).explode("word")
        sums = [pl.col("word").is_in(series).sum().alias(str(index)) for index, series in enumerate(listed)]
        return words.group_by("index").agg(sums).drop("index").collect(engine="streaming").rows()

    return job


def main():
    engine, folder = sys.argv[1:]
    paths = sorted(str(path) for path in pathlib.Path(folder).rglob("*") if path.is_file())
    job = {"ray": on_ray, "dask": on_dask, "polars": on_polars}[engine]([word_list("positive.txt"), word_list("negative.txt")])
    job(paths[:20])
    seconds = []
    for _ in range(2):
        began = time.perf_counter()
        counts = job(paths)
        seconds.append(time.perf_counter() - began)
    print(*map(sum, zip(*counts)), min(seconds))


if __name__ == "__main__":
    main()
