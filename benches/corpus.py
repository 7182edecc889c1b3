"""The benchmark's inputs. Each is made on first use, from real books or from generated text."""
import itertools
import json
import os
import pathlib
import random
import re
import shutil
import subprocess

HOME = pathlib.Path(os.environ["BENCH_DIR"])
DATA = pathlib.Path(__file__).resolve().parents[1] / "data"
CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", "абцдефгхийклмнопярстувшжызАБЦДЕФГХИЙКЛМНОПЯРСТУВШЖЫЗ")


def listed(name):
    return [line for line in (DATA / name).read_text().splitlines() if line.isascii() and line.isalpha()]


def generated_books():
    """Words with Zipf's distribution, about 6% of them listed."""
    rng = random.Random(1)
    words = ["".join(rng.choices("etaoinshrdlucmfwypvbg", k=2 + min(rank // 30, rng.randint(1, 8)))) for rank in range(40_000)]
    for rank, word in zip(rng.sample(range(60, 40_000), 6000), rng.sample(listed("positive.txt") + listed("negative.txt"), 6000)):
        words[rank] = word
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    line = lambda: " ".join(rng.choices(words, cum_weights=weights, k=12)).capitalize() + rng.choice([".", ",", "", "'s", '."'])
    return ["\n".join(line() for _ in range(rng.randint(1000, 12_000))).encode() for _ in range(41)]


def write_files(folder, contents, stem=""):
    for index, content in enumerate(contents):
        if index % 1000 == 0:
            subfolder = folder / f"{index // 1000:04}"
            subfolder.mkdir(parents=True)
        (subfolder / f"{stem}{index:07}").write_bytes(content)


class Corpus:
    def __init__(self, books, posts=None):
        self.posts = [json.loads(line)["text"] for line in pathlib.Path(posts).read_bytes().splitlines()] if posts else []
        self.home = HOME / ("real" if books else "generated")
        texts = [path.read_bytes() for path in sorted(pathlib.Path(books).rglob("*")) if path.is_file()] if books else generated_books()
        # The peers know only ASCII, and not that "won't" is no "won". With other bytes, and the
        # apostrophe of each "n't", made spaces, every engine must give the same counts.
        self.books = [re.sub(rb"[\x80-\xff]|(?<=[nN])'(?=[tT])", b" ", text) for text in texts]
        self.text = b"\n".join(self.books)

    def make(self, name, write):
        path, draft = self.home / name, self.home / "draft"
        if not path.exists():
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            write(draft / name)
            (draft / name).rename(path)
            os.sync()
        return path

    def file(self, name, content):
        return self.make(name, lambda path: path.write_bytes(content()))

    def folder(self, name, contents):
        return self.make(name, lambda path: write_files(path, contents))

    def slices(self, sizes):
        start = 0
        for size in sizes:
            start = 0 if start + size > len(self.text) else start
            yield (self.text * (1 + size // len(self.text)) if size > len(self.text) else self.text)[start : start + size]
            start += size

    def library(self, count=500):
        return self.folder(f"books-{count}", itertools.islice(itertools.cycle(self.books), count))

    def small(self, count):
        return self.folder(f"small-{count}", self.slices([1000] * count))

    def long_paths(self, count):
        """In memory, since a million files may not stay in the page cache, and a tenth of them would."""
        folder = self.home / "memory" / f"long-{count}"
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8g,nr_inodes=2m", "none", folder], check=True)
        write_files(folder, self.slices([50] * count), "x" * max(0, 200 - len(str(folder / "0000" / "0000000"))))
        return folder

    def skewed(self):
        return self.folder("skewed", self.slices(100_000_000 // rank**2 + 2000 for rank in range(5000, 0, -1)))

    def one_line(self, size):
        def write(path):
            line = re.sub(rb"[\r\n]", b" ", self.text)
            with path.open("wb") as file:
                file.writelines(line for _ in range(size // len(line) + 1))
                file.truncate(size)

        return self.make(f"line-{size}", write)

    def plain(self):
        return self.file("plain", lambda: self.text)

    def curly(self):
        """Every quote is curly, and two in a thousand letters have an accent."""
        accent = lambda text: text.replace("ez", "éz").replace("ca", "cá").replace("oo", "öo")
        return self.file("curly", lambda: accent(self.text.decode()).replace("'", "’").replace('"', "”").encode())

    def utf16(self):
        return self.file("utf16", lambda: self.text.decode().encode("utf-16"))

    def cyrillic(self):
        """The text and the positive list, letter for letter in Cyrillic."""
        convert = lambda text: text.translate(CYRILLIC).encode()
        return self.file("cyrillic", lambda: convert(self.text.decode())), self.file("cyrillic-list", lambda: convert("\n".join(listed("positive.txt"))))

    def large_list(self):
        """200,000 words, with every word of the text among them: the worst case for the filter."""

        def content():
            words, rng = set(re.findall(r"[a-z]+", self.text.decode().lower())), random.Random(2)
            while len(words) < 200_000:
                words.add("".join(rng.choices("etaoinshrdlucmfwypvbg", k=rng.randint(4, 14))))
            return "\n".join(sorted(words)).encode()

        return self.file("large-list", content)
