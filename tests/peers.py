"""Checks Evenkeel against the Python packages that people would compare it with: vaderSentiment and pandas.

    peers.py EVENKEEL [FILE...]

Each FILE adds real texts: a line each or, if it is JSON Lines, its `text`.
"""

import csv
import functools
import io
import json
import operator
import pathlib
import random
import subprocess
import sys

import pandas
from vaderSentiment import vaderSentiment as vader

GENERATED = 100_000
NAMES = {"pos": "positive", "neg": "negative", "neu": "neutral", "compound": "score"}

# From Python 3.12, `sum` compensates for rounding, which changes the sign of a few sums that should be zero.
vader.sum = lambda numbers: functools.reduce(operator.add, numbers, 0)
analyser = vader.SentimentIntensityAnalyzer()
rng = random.Random(16)


def score(data, *options):
    return subprocess.run([sys.argv[1], "score", *options], input=data, stdout=subprocess.PIPE, check=True).stdout


def generated_texts():
    ruled = "no or nor kind of least at very but BUT never so this without doubt just enough sort shouldn't"
    ruled = ruled.split()
    kinds = [
        list(analyser.lexicon),
        ["good", "bad", "great", "fine", "ok", "love", "okay", "amazing", "joy", "sad"],
        ruled,
        ruled,
        [*vader.NEGATE, *vader.BOOSTER_DICT],
        [*vader.SPECIAL_CASES, "never so", "without doubt", "kind of", "just enough"],
        list(analyser.emojis),
        ["the", "a", "I", "42", "été", "ÉTÉ", "ǅ", "o\u212a", "İ", "中", "\0", "isn\u2019t", "x" * 70, "\u200b", "ß"],
    ]
    spaces = [" "] * 30 + ["", "  ", *"\t\n\r\x0b\x0c\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2003\u2028\u202f\u3000"]
    marks = [""] * 20 + ["!", "?", "!!", "??", ",", ".", "...", '"', "(", ")", ":)", "'", "#", "-", "…", "?" * 70]

    def word():
        text = rng.choice([str, str, str, str.upper, str.title])(rng.choice(rng.choice(kinds)))
        return rng.choice(marks) + text + rng.choice(marks) + rng.choice(spaces)

    return ["".join(word() for _ in range(rng.choice([1, 3, 5, 8, 13, 30]))) for _ in range(GENERATED)]


def real_texts(path):
    lines = [line for line in path.read_text().split("\n") if line]
    return [json.loads(line)["text"] for line in lines] if path.suffix in (".json", ".jsonl") else lines


def check_vader(texts):
    rows = "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()
    rows = score(rows, "--column", "text", "--method", "vader").splitlines()
    for text, row in zip(texts, map(json.loads, rows), strict=True):
        theirs = analyser.polarity_scores(text.replace("\u2019", "'"))
        assert {name: row[f"sentiment_{ours}"] for name, ours in NAMES.items()} == theirs, (row, theirs)
    print(f"VADER's four numbers are the package's on {len(texts):,} texts")


def check_pandas(texts):
    texts = [text.replace("\0", "") for text in rng.sample(texts, 30_000)] + ["", " ", '"', "=1", "007", "NA"]
    frame = pandas.DataFrame({"id": range(len(texts)), 'a, "b"': texts[::-1], "text": texts})
    for delimiter, quoting, end in [(",", csv.QUOTE_MINIMAL, "\r\n"), (";", csv.QUOTE_ALL, "\n"), ("\t", 0, "\r\n")]:
        table = frame.to_csv(sep=delimiter, quoting=quoting, lineterminator=end, index=False).encode("utf-8-sig")
        read = functools.partial(pandas.read_csv, sep=delimiter, dtype=str, keep_default_na=False)
        before, after = read(io.BytesIO(table)), read(io.BytesIO(score(table, "--column", "text")))
        pandas.testing.assert_frame_equal(after.iloc[:, :3], before)
        converted = pandas.read_json(
            io.BytesIO(score(table, "--column=text", "--format=jsonl")), lines=True, dtype=False
        )
        pandas.testing.assert_frame_equal(converted.iloc[:, :3], before, check_dtype=False)
    for lines in [True, False]:
        objects = frame.to_json(orient="records", lines=lines, indent=0 if lines else 2).encode()
        before, after = (
            pandas.read_json(io.BytesIO(it), lines=lines) for it in (objects, score(objects, "--column=text"))
        )
        pandas.testing.assert_frame_equal(after.iloc[:, :3], before)
    print("pandas reads the same rows and cells from our output as from the input")


all_texts = generated_texts() + [text for path in sys.argv[2:] for text in real_texts(pathlib.Path(path))]
check_vader(all_texts)
check_pandas(all_texts)
