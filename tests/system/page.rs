//! The dashboard's page, in a real browser.

use rustix::process::Signal;

use crate::browser::{Browser, ENTER, TAB};
use crate::dashboard::{awaiting, url_in};
use crate::harness::{Lab, eventually};

#[test]
#[ignore = "needs Chromium"]
fn a_job_is_watched_and_retried_and_another_is_cancelled() {
    let lab = Lab::new();
    let mut cluster = lab.cluster("", &[]);
    let dashboard = cluster.spawn("dashboard");
    let page = Browser::open(&lab, &url_in(|| dashboard.stdout()));
    page.shows("#jobs", "No jobs yet");

    let line = format!(
        "echo begun {{}}; {}; test {{}} != b -o -e mended || {{ echo it broke >&2; exit 3; }}",
        awaiting("go-{}")
    );
    let job = cluster.run(&format!("submit --detach --memory 1M --map '{line}' ::: a b c")).exits(0).out;
    page.shows("#jobs", "Waiting for a compute node to join");
    cluster.add_node(":", "--allow-commands --total-memory 1G");
    page.shows("#nodes", "n0 2 of 2 threads · 2M of 1G memory a b");

    page.click("#jobs a");
    page.shows("#summary", "Tasks done 0 of 3");
    page.has(".marks .running", 2);
    page.click("#task-1 a");
    page.shows("#output", "begun a");
    page.click(".trail a + a");
    lab.write("go-a", "");
    page.shows("#summary", "Tasks done 1 of 3");
    page.has(".marks .done", 1);
    lab.run("touch go-b go-c");
    page.shows("h1", "failed");
    page.shows("#tasks tbody tr:first-child", "#2b");

    page.click(".marks .failed, .marks .cross");
    page.shows("#errors", "it broke");
    page.shows(".figures", "Exit status 3");
    page.shows("#history", "n0 failed");
    page.click(".trail a + a");
    lab.write("mended", "");
    page.click("button.primary");
    page.shows("h1", "done");
    assert_eq!(cluster.run(&format!("wait {}", job.trim())).exits(0).out, "begun a\nbegun b\nbegun c\n");

    let mut other = cluster.spawn("submit --map 'sleep {}' ::: 1000");
    page.click(".trail a");
    page.shows("#jobs tbody tr:first-child", "sleep");
    page.click("#jobs a");
    page.click("[data-action$=cancel]");
    page.confirm();
    page.shows("h1", "cancelled");
    other.end().exits(1).says("was cancelled");
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_says_that_the_server_is_gone_and_recovers() {
    let lab = Lab::new();
    lab.texts(30);
    let mut cluster = lab.cluster("", &[""]);
    cluster.run("submit in").exits(0);
    let mut dashboard = cluster.spawn("dashboard");
    let page = Browser::open(&lab, &url_in(|| dashboard.stdout()));
    page.click("#jobs a");
    page.shows("#scores", "30 files scored");

    cluster.server.kill();
    page.shows("#trouble", &format!("the server at {}", cluster.address));
    page.has("#view.stale #scores", 1);
    cluster.restart_server();
    page.has("#trouble[hidden]", 1);
    page.shows(".ends tbody", "1 in/0011 0.6667");
    page.shows(".marks title", "The sort done on n0");

    dashboard.kill();
    page.shows("#trouble", "The dashboard is not answering");
}

#[test]
#[ignore = "needs Chromium"]
fn markup_and_terminal_codes_stay_text_and_all_fits_a_telephone_and_a_keyboard() {
    const MARKUP: &str = "<img src=x onerror=alert(1)></pre></title><script>alert(2)</script>\"&amp;";
    let lab = Lab::new();
    let mut cluster = lab.cluster("", &[]);
    lab.write("list", format!("{MARKUP}\x1b[31m\u{202e}{}\n", "long".repeat(20)));
    cluster.nodes.push(cluster.spawn("--role compute --allow-commands --name '<b>n</b>'"));
    let line = "printf %s {}; printf %s {} >&2; false \"<i>\"";
    cluster.run(&format!("submit --env SECRET=hunter2 --map '{line}' :::: list")).exits(1);
    let dashboard = cluster.spawn("dashboard");
    let page = Browser::open(&lab, &url_in(|| dashboard.stdout()));
    page.narrow_to(400);

    let shown = format!("{MARKUP}\\x1b[31m\\xe2\\x80\\xae");
    let check = |selector: &str, text: &str| {
        page.shows(selector, text);
        page.has("#view :is(img, script, b, i)", 0);
        assert_eq!(page.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
        assert_eq!(page.evaluate("document.documentElement.outerHTML.includes('hunter2')"), false);
    };
    let tab_to = |selector: &str| {
        let has_focus = || page.evaluate(&format!("document.activeElement.matches({selector:?})")) == true;
        assert!((0..20).any(|_| {
            page.press(TAB);
            has_focus()
        }));
        page.press(ENTER);
    };
    check("#nodes", "<b>n</b>");
    check("#jobs", "false \"<i>\"");
    tab_to("#jobs a");
    check("#tasks", &shown);
    check(".marks title", &shown);
    tab_to("#task-1 a");
    for part in [".arguments", "#output pre", "#errors pre"] {
        check(part, &shown);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_ring_is_watched_through_a_repair_to_its_end() {
    let lab = Lab::new();
    let mut registry = lab.spawn("--role registry --listen 127.0.0.1:0 --dashboard --difficulty 4");
    let (address, page) = (registry.address(), Browser::open(&lab, &url_in(|| registry.stderr())));
    page.shows("#view", "No node has registered");
    // Nobody reads what the last one mines, so the run cannot end while it lives.
    let _nodes = [1, 2].map(|seed| lab.spawn(&format!("--role ring --registry {address} --seed {seed}")));
    let mut blocked = lab.spawn_after("mkfifo unread", &format!("--role ring --registry {address} --seed 3 1<>unread"));
    page.has(".ring-node", 3);
    registry.type_line("setup-overlay 1");
    page.shows("h1", "ready");
    page.has(".link", 3);

    page.evaluate("void new MutationObserver(() => window.batch ??= document.querySelector('.batch title')?.textContent).observe(document.body, {subtree: true, childList: true})");
    registry.type_line("start 12");
    page.shows(".plot", "of 12");
    eventually("a batch is seen to move", || {
        page.evaluate("window.batch").as_str()?.contains(" from node ").then_some(())
    });
    registry.logs("is not being read");
    blocked.kill();
    page.shows("h1", "finished");
    page.has(".ring-node.lost", 1);
    page.has(".link.mended", 1);
    page.shows("#incidents", "Wired the ring anew, with 2 nodes");
    page.has("#rounds tbody tr", 12);
    let total = eventually("the table is printed", || {
        Some(registry.stdout().split_once("Total")?.1.split_whitespace().next()?.to_owned())
    });
    assert!(page.text("#table tfoot").replace(',', "").starts_with(&format!("Total {total} ")));
}

#[test]
#[ignore = "needs Chromium"]
fn the_demo_shows_the_policies_and_then_the_ring_and_stays_up() {
    let lab = Lab::new();
    let mut demo = lab.spawn("demo --dashboard --delay 200ms --rounds 1 --nodes 3 --difficulty 4");
    let page = Browser::open(&lab, &url_in(|| demo.stderr()));
    demo.logs("stays up");
    page.shows("h1", "The ring finished");
    page.click("header nav a");
    page.has(".policy .badge.done", 3);
    for (policy, name, kind) in [(0, "random", "delayed"), (1, "load-balancing", "rejected"), (2, "adaptive", "backup")]
    {
        page.shows(&format!("#policy-{policy} h2"), name);
        page.shows(&format!("#policy-{policy} .legend"), kind);
    }
    page.click("[data-action=replay]");
    eventually("it runs again", || (demo.stderr().matches("Ranking 48 texts").count() == 2).then_some(()));
    demo.signal(Signal::INT);
    demo.end().exits(-libc::SIGINT);
}
