"""How often each scorer's sign is a text's label: `accuracy.py EVENKEEL CORPORA [LEXICON...]`.

CORPORA is NLTK's folder of that name, with `twitter_samples` and `movie_reviews` unpacked in it.
"""

import json
import pathlib
import re
import subprocess
import sys

evenkeel, corpora, lexicons = sys.argv[1], pathlib.Path(sys.argv[2]), sys.argv[3:]
SIGNS = {"positive": 1, "negative": -1}
FACE = re.compile(r"[<>]?[:;=][-o*']?\s?[][()DPp3/\\]+|[()]+:")


def accuracy(texts: list[tuple[int, str]], options: list[str]) -> str:
    rows = "".join(json.dumps({"label": label, "text": text}) + "\n" for label, text in texts).encode()
    printed = subprocess.check_output([evenkeel, "score", "--column", "text", *options], input=rows)
    products = [row["label"] * (row["sentiment_score"] or 0) for row in map(json.loads, printed.splitlines())]
    right, wrong = sum(it > 0 for it in products), sum(it < 0 for it in products)
    return f"{right / len(texts):.0%}, {wrong / len(texts):.0%}"


tweets = [
    (sign, json.loads(line)["text"])
    for name, sign in SIGNS.items()
    for line in (corpora / "twitter_samples" / f"{name}_tweets.json").read_bytes().splitlines()
]
reviews = [
    (sign, path.read_text())
    for name, sign in SIGNS.items()
    for path in (corpora / "movie_reviews" / name[:3]).iterdir()
]
faceless = [(sign, FACE.sub(" ", text)) for sign, text in tweets]
print("| Right, wrong | Tweets | Tweets without their emoticons | Film reviews |\n|---|---|---|---|")
for options in [["--method", "count"], *(["--lexicon", it] for it in lexicons), ["--method", "vader"]]:
    cells = " | ".join(accuracy(texts, options) for texts in [tweets, faceless, reviews])
    print(f"| `{options[0]} {pathlib.Path(options[1]).name}` | {cells} |")
