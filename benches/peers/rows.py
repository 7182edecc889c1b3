"""Scores the `text` of each row, on one thread: `rows.py ENGINE FILE` prints the rows in their own format."""

import csv
import json
import os
import pathlib
import sys

DATA = pathlib.Path(__file__).parents[2] / "data"


def listed(name: str) -> list[str]:
    return [word for word in (DATA / f"{name}.txt").read_text().split("\n") if word.isalpha()]


def with_vader(path: str) -> None:
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    scores = SentimentIntensityAnalyzer().polarity_scores
    with open(path, newline="") as file:
        if path.endswith(".csv"):
            csv.writer(sys.stdout).writerows([*row, *scores(row[1]).values()] for row in csv.reader(file))
        else:
            sys.stdout.writelines(json.dumps(row | scores(row["text"])) + "\n" for row in map(json.loads, file))


def with_polars(path: str) -> None:
    os.environ["POLARS_MAX_THREADS"] = "1"
    import polars as pl

    # One pass of Aho-Corasick finds both lists, once each word has a space of its own on either side.
    both = sorted({*listed("positive"), *listed("negative")})
    spaced = pl.concat_str(pl.lit(" "), pl.col("text").str.to_lowercase().str.replace_all("[^a-z]+", " "), pl.lit(" "))
    found = spaced.str.extract_many([f" {word} " for word in both], overlapping=True)
    counts = {
        name: pl.col("found").list.eval(pl.element().is_in([f" {word} " for word in listed(name)])).list.sum()
        for name in ["positive", "negative"]
    }
    score = (pl.col("positive").cast(pl.Float64) - pl.col("negative")) / (pl.col("positive") + pl.col("negative"))
    rows = pl.scan_csv(path) if path.endswith(".csv") else pl.scan_ndjson(path)
    rows = rows.with_columns(found=found).with_columns(**counts).drop("found").with_columns(score=score)
    (rows.sink_csv if path.endswith(".csv") else rows.sink_ndjson)(sys.stdout.buffer)


def with_duckdb(path: str) -> None:
    import duckdb

    base = duckdb.connect(config={"threads": 1})
    base.execute(
        """create table lexicon as select word, word in $1 as positive, word in $2 as negative
        from (select distinct unnest($1 || $2) as word)""",
        [listed("positive"), listed("negative")],
    )
    reader = "read_csv" if path.endswith(".csv") else "read_ndjson"
    base.execute(f"create table rows as select * from {reader}($1)", [path])
    base.execute(f"""
        copy (
            with words as (select rowid as row, unnest(string_split_regex(lower(text), '[^a-z]+')) as word from rows),
            counts as (
                select row, count_if(positive) as positive, count_if(negative) as negative
                from words join lexicon using (word) group by row
            )
            select rows.*, coalesce(positive, 0) as positive, coalesce(negative, 0) as negative,
                (positive - negative) / (positive + negative) as score
            from rows left join counts on rows.rowid = row order by rows.rowid
        ) to '/dev/stdout' (format {"csv" if path.endswith(".csv") else "json"})""")


{"vader": with_vader, "polars": with_polars, "duckdb": with_duckdb}[sys.argv[1]](sys.argv[2])
