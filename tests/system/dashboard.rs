//! The dashboard without a browser: who may use it, its metrics, and how long it lasts.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;

use crate::browser::request;
use crate::harness::{Lab, eventually};

pub fn url_in(printed: impl Fn() -> String) -> String {
    eventually("a URL is printed", || {
        Some(format!("http://{}", printed().split_once("http://")?.1.split_once(['\r', '\n'])?.0))
    })
}

/// A shell command that waits for a file.
pub fn awaiting(file: &str) -> String {
    format!("until test -e {file}; do sleep 0.02; done")
}

struct Site {
    root: String,
    token: String,
}

impl Site {
    fn at(printed: impl Fn() -> String) -> Self {
        let url = url_in(printed);
        let (root, token) = url.split_once("/?token=").unwrap();
        Self { root: root.into(), token: token.into() }
    }

    fn ask(&self, method: &str, path: &str) -> (u16, String) {
        request(method, &format!("{}{path}", self.root), &[("authorization", &format!("Bearer {}", self.token))], "")
    }

    #[track_caller]
    fn shows(&self, path: &str, text: &str) -> String {
        eventually(text, || Some(self.ask("GET", path).1).filter(|body| body.contains(text)))
    }
}

#[test]
fn nothing_is_served_or_changed_without_the_token_or_for_another_site() {
    let lab = Lab::new();
    let cluster = lab.cluster("", &[]);
    let job = cluster.run("submit --detach --map true ::: a").exits(0).out.trim().to_owned();
    let dashboard = cluster.spawn("dashboard --metrics-token lasting");
    let site = Site::at(|| dashboard.stdout());
    assert_eq!(dashboard.stdout(), format!("{}/?token={}\n", site.root, site.token));
    assert!(site.root.starts_with("http://127.0.0.1:") && site.token.len() == 32);
    let [bearer, lasting, wrong] =
        [&site.token, lab.read("lasting").trim(), &site.token[1..]].map(|it| format!("Bearer {it}"));

    let (cancel, view) = (format!("/act/0/{job}/cancel"), format!("/view/0/job/{job}"));
    let paths = ["/", "/style.css", "/script/main.js", "/view/", &view, "/metrics", "/none"].map(|path| ("GET", path));
    for (method, path) in paths.into_iter().chain([("POST", &cancel[..]), ("OPTIONS", &cancel), ("GET", &cancel)]) {
        let status =
            |query: &str, headers: &[_]| request(method, &format!("{}{path}{query}", site.root), headers, "").0;
        assert_eq!(
            [status("", &[]), status("?token=", &[]), status("", &[("authorization", &wrong)])],
            [401; 3],
            "{path}"
        );
        assert_eq!(status("", &[("authorization", &lasting)]), if path == "/metrics" { 200 } else { 401 }, "{path}");
        for foreign in [
            ("host", "other.invalid"),
            ("origin", "http://other.invalid"),
            ("origin", "http://127.0.0.1:1"),
            ("origin", "null"),
        ] {
            assert_eq!(
                [status("", &[foreign]), status("", &[("authorization", &bearer), foreign])],
                [401, 403],
                "{path}"
            );
        }
    }
    assert_eq!(cluster.run("jobs --format json").json()["jobs"][0]["state"], "running");
    assert_eq!(site.ask("GET", &cancel).0, 405);
    assert_eq!(site.ask("POST", &cancel).0, 204);
    assert_eq!(cluster.run("jobs --format json").json()["jobs"][0]["state"], "cancelled");
    assert_eq!(request("GET", &format!("{}/?token={}", site.root, site.token), &[("host", "localhost:9")], "").0, 200);
    site.shows("/view/0/job/000000000000", "knows no job 000000000000");
    site.shows(&format!("{view}/task/4294967295"), "has no task 4294967295");
    site.shows(&format!("{view}/all/4294967295"), "None.");
}

#[test]
fn a_metrics_token_is_read_as_people_save_it() {
    let lab = Lab::new();
    for saved in [&b"s3cret"[..], b"\xef\xbb\xbfs3cret \r\n\r\n", b"\xff\xfes\x003\0c\0r\0e\0t\0\r\0\n\0"] {
        lab.write("token", saved);
        let demo = lab.spawn("demo ring --rounds 1 --difficulty 0 --dashboard --metrics-token token");
        Site { token: "s3cret".into(), ..Site::at(|| demo.stderr()) }.shows("/metrics", "evenkeel_ring_nodes");
    }
    for saved in ["", "\n", "two\nwords"] {
        lab.write("token", saved);
        lab.run("node dashboard --metrics-token token").refuses(2, "token is not a token");
    }
    lab.run("node run --listen 9 --map true ::: a").refuses(2, "is for --dashboard");
}

#[test]
fn callers_who_say_nothing_or_read_nothing_keep_nobody_out() {
    let lab = Lab::new();
    let cluster = lab.cluster("", &["--allow-commands"]);
    let dashboard = cluster.spawn("dashboard");
    let site = Site::at(|| dashboard.stdout());
    let call = || TcpStream::connect(site.root.trim_start_matches("http://")).unwrap();
    let silent = Vec::from_iter((0..200).map(|_| call()));
    let mut deaf = call();
    deaf.write_all(
        format!("GET /style.css?token={} HTTP/1.1\r\nHost: localhost\r\n\r\n", site.token).repeat(500).as_bytes(),
    )
    .unwrap();
    cluster.run("submit --map true ::: a b").exits(0);
    site.shows("/view/", "2 of 2");
    assert_eq!((&silent[0]).read(&mut [0]).unwrap_or(0), 0);
}

#[test]
fn a_large_job_has_a_small_view_and_looking_does_not_collect_its_result() {
    let lab = Lab::new();
    lab.texts(6000);
    let cluster = lab.cluster("--policy random --keep-jobs 1", &["", ""]);
    let job = cluster.run("submit in --detach").exits(0).out.trim().to_owned();
    let mut dashboard = cluster.spawn("dashboard");
    let view = Site::at(|| dashboard.stdout()).shows(&format!("/view/0/job/{job}"), "6,000 files scored");
    assert!(view.contains("These are the latest attempts") && view.len() < 300_000, "{}", view.len());
    dashboard.signal(Signal::TERM);
    dashboard.end().exits(0);
    for _ in 0..3 {
        cluster.run("submit in/0001").exits(0);
    }
    assert_eq!(cluster.run(&format!("wait {job} --format json")).exits(0).ranking().len(), 6000);
}

#[test]
fn a_run_keeps_its_page_only_on_a_terminal_where_a_retry_is_delivered() {
    let lab = Lab::new();
    let plain = lab.run("node run -q --dashboard --map echo ::: a").exits(0);
    assert!(plain.out == "a\n" && plain.err.starts_with("http://127.0.0.1:"), "{plain:?}");

    lab.write("line", "exec \"$1\" run --dashboard -o out --map 'test {} = a -o -e mended && echo {}' ::: a b");
    let mut run = lab.start(&mut lab.shell("exec script -qefc \"exec sh line $0\" /dev/null"));
    let site = Site::at(|| run.stdout());
    eventually("it stays", || run.stdout().contains("stays up").then_some(()));
    let view = site.shows("/view/", "/retry");
    assert_eq!((lab.read("out.partial"), lab.path("out").exists()), ("a\n".into(), false));
    lab.write("mended", "");
    let action = view.split_once("data-action=\"").unwrap().1.split_once('"').unwrap().0;
    assert_eq!(site.ask("POST", &format!("/act/{action}")).0, 204);
    eventually("the whole result is written", || (lab.read("out") == "a\nb\n").then_some(()));
    run.type_line("\x03");
    run.end().exits(130);
    assert_eq!(site.ask("GET", "/").0, 0);
}

#[test]
#[ignore = "needs Prometheus"]
fn prometheus_scrapes_it_with_the_manuals_configuration() {
    let lab = Lab::new();
    let manual = include_str!("../../docs/dashboard.md").split_once("## Prometheus").unwrap().1;
    let block = |language| manual.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0;
    let mut cluster = lab.cluster("", &["--allow-commands --total-memory 1G"]);
    cluster.run("submit --map 'echo {}; test {} != c' ::: a b c").exits(1);
    let line =
        block("sh").trim().trim_start_matches("evenkeel ").replace("127.0.0.1", &lab.ip).replace("--server lab-1", "");
    let dashboard = cluster.spawn(&line);
    let site = Site::at(|| dashboard.stdout());
    lab.write("prometheus.yml", block("yaml").replace("127.0.0.1", &lab.ip));
    let address = TcpListener::bind((&lab.ip[..], 0)).unwrap().local_addr().unwrap();
    let _prometheus = lab.start(&mut lab.shell(&format!(
        "exec prometheus --config.file prometheus.yml --storage.tsdb.path data --web.listen-address {address}"
    )));
    let answers = |query: &str, value: &str| {
        eventually(query, || {
            let form = [("content-type", "application/x-www-form-urlencoded")];
            let (_, answer) =
                request("POST", &format!("http://{address}/api/v1/query"), &form, &format!("query={query}"));
            (serde_json::from_str::<serde_json::Value>(&answer).ok()?["data"]["result"][0]["value"][1] == value)
                .then_some(())
        })
    };
    answers("evenkeel_tasks_total{outcome='done'}", "2");
    answers("evenkeel_tasks_total{outcome='failed'}", "1");
    answers("evenkeel_task_duration_seconds_count", "3");
    answers("evenkeel_moved_bytes_total{direction='from_nodes'}", "6");
    answers("evenkeel_moved_bytes_total{direction='to_clients'}", "4");
    answers("evenkeel_memory_bytes{state='offered'}", "1073741824");

    cluster.run("submit --detach --cpus 2 --map 'sleep {}' ::: 1000 1000 1000").exits(0);
    site.shows("/metrics", "evenkeel_queued_tasks{policy=\"adaptive\"} 2");
    site.shows("/metrics", "evenkeel_cpus{policy=\"adaptive\",state=\"reserved\"} 2");
    let demo = lab.spawn("demo --dashboard --delay 1ms --rounds 1 --difficulty 0");
    let all = [site.ask("GET", "/metrics").1, Site::at(|| demo.stderr()).shows("/metrics", "evenkeel_ring_nodes")];
    cluster.server.kill();
    for metrics in all.into_iter().chain([site.shows("/metrics", "evenkeel_up 0")]) {
        lab.write("metrics", metrics);
        lab.run("promtool check metrics < metrics").exits(0);
    }
}
