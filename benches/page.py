"""The dashboard's page in headless Chromium, which shares this machine with the cluster."""

import pathlib
import shutil
import socket
import time
import urllib.parse

from corpus import Corpus
from playwright.sync_api import Browser, Page, sync_playwright
from rig import CORES, NODE, SCRATCH, Process, cluster, race, run, show, timed

LONG_TASKS = "window.longest = 0; new PerformanceObserver(list => list.getEntries().forEach(it => \
longest = Math.max(longest, it.duration))).observe({type: 'longtask'})"


def seconds_until(page: Page, url: str, selector: str) -> float:
    page.goto("about:blank")
    began = time.perf_counter()
    page.goto(url)
    while not page.query_selector(selector):
        assert time.perf_counter() - began < 60, selector
        time.sleep(0.01)
    return time.perf_counter() - began


def at_scale(browser: Browser, url: str, dashboard: Process, corpus: Corpus) -> None:
    page, names = browser.new_page(), SCRATCH / "names"
    names.write_text("".join(f"{path}\n" for path in corpus.small(100_000).rglob("*") if path.is_file()) * 10)
    with cluster([["--threads", 1]] * 200):
        values = [":::", *range(1000)]
        job = run(NODE, "submit", "--detach", "--map", "sleep 2.{1}{2}", *values, *values)[1].strip()
        page.wait_for_timeout(45_000)
        views = [("", "#nodes tbody"), (f"#/0/job/{job}/task/7", "#output"), (f"#/0/job/{job}", ".marks a")]
        times = [race(lambda it=it: seconds_until(page, url + it[0], it[1]), times=5)[0] for it in views]
        figures = "the cluster {:.2f} s, a task {:.2f} s, the job {:.2f} s".format(*times)
        show("A running job of 1,000,000 tasks on 200 nodes: until a new page is ready", figures, target="1 s")

        tools, sizes = page.context.new_cdp_session(page), []
        page.evaluate(LONG_TASKS)
        for _ in range(2):
            page.wait_for_timeout(30_000)
            tools.send("HeapProfiler.collectGarbage")
            heap, nodes = tools.send("Runtime.getHeapUsage")["usedSize"], tools.send("Memory.getDOMCounters")["nodes"]
            sizes.append(f"{heap / 1e6:.1f} MB and {nodes:,} nodes")
        figures = f"{', then '.join(sizes)}; {page.evaluate('longest'):.0f} ms"
        show("The job's page after 30 s and 60 s: its heap and document; its longest task, if over 50 ms", figures)
        run(NODE, "cancel", job)

        page.goto("about:blank")
        job = run(NODE, "submit", "--detach", "::::", names)[1].strip()
        run(NODE, "wait", job, "--output", "/dev/null")
        began = time.perf_counter()
        first = seconds_until(page, f"{url}#/0/job/{job}", "#summary")
        page.wait_for_selector(".ends")
        figures = f"its summary {first:.2f} s, and all with its scores {time.perf_counter() - began:.2f} s"
        show("An ended ranking of 1,000,000 files, read back from the journal", figures)
    show("The dashboard's memory for all that", f"{dashboard.peak_megabytes():.0f} MB")
    page.close()


def processor_seconds(root: int) -> float:
    """Of a process and all that are below it."""
    folder = pathlib.Path(f"/proc/{root}")
    own = sum(int(ticks) for ticks in (folder / "stat").read_text().rsplit(") ", 1)[1].split()[11:13]) / 100
    children = [int(child) for file in folder.glob("task/*/children") for child in file.read_text().split()]
    return own + sum(map(processor_seconds, children))


def beside_a_job(browser: Browser, url: str, dashboard: Process) -> None:
    page, parts = browser.new_page(), urllib.parse.urlsplit(url)
    [chromium] = (
        it["id"]
        for it in browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
        if it["type"] == "browser"
    )
    shares = []

    def used() -> float:
        return processor_seconds(chromium) + processor_seconds(dashboard.popen.pid)

    def job(watcher: str) -> float:
        job = run(NODE, "submit", "--detach", "--map", "/bin/true", ":::", *range(15_000))[1].strip()
        run(NODE, "cancel", job)
        page.goto(f"{url}#/0/job/{job}" if watcher == "open" else "about:blank")
        page.wait_for_timeout(700)
        with socket.create_connection((parts.hostname, parts.port or 0)) as deaf:
            if watcher == "deaf":
                deaf.sendall(f"GET /view/0/job/{job}?{parts.query} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode() * 50)
            before, seconds = used(), float(timed(NODE, "retry", job)())
        if watcher == "open":
            shares.append((used() - before) / seconds / CORES)
        return seconds

    with cluster():
        alone, watched, unread = race(lambda: job(""), lambda: job("open"), lambda: job("deaf"), times=15)
    work, target = "15,000 `/bin/true` with its page open, over the same without", "under 1.03"
    figures = f"{watched:.2f} s; {alone:.2f} s. Browser and dashboard use {sum(shares) / len(shares):.1%} of the cores"
    show(work, figures, watched / alone, target)
    show("The same beside a caller that asks and does not read", f"{unread:.2f} s", unread / alone, target)


def dashboard(corpus: Corpus) -> None:
    with (SCRATCH / "url").open("w") as printed:
        process = Process("dashboard", stdout=printed)
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            url = (SCRATCH / "url").read_text().strip()
            at_scale(browser, url, process, corpus)
            beside_a_job(browser, url, process)
    finally:
        process.kill()
