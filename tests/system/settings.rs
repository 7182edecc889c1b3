//! The layers of settings.

use crate::harness::Lab;

fn line_of(config: &str, name: &str) -> String {
    Vec::from_iter(config.lines().find(|line| line.starts_with(name)).unwrap().split_whitespace()).join(" ")
}

#[test]
fn later_layers_win_and_each_value_shows_its_source() {
    let lab = Lab::new();
    lab.write(lab.home(".config/evenkeel/config.toml"), "threads = 1\nslots = 1\ndelay = 1\nnodes = 1\nrounds = 1");
    lab.write("a.toml", "\u{feff}# saved on Windows\r\nslots = 2\r\ndelay = 2\r\nnodes = 2\r\nrounds = 2\r\n");
    lab.write("b.toml", "delay = '3ms'\nnodes = 3\nrounds = 3");
    let config = lab
        .run("EVENKEEL_NODES=4 EVENKEEL_ROUNDS=4 node config --config a.toml --config b.toml --rounds 5")
        .exits(0)
        .out;
    assert!(line_of(&config, "threads").ends_with("/.config/evenkeel/config.toml"));
    let expected = [
        "policy = \"adaptive\" # built in",
        "slots = 2 # a.toml",
        "delay = \"3ms\" # b.toml",
        "nodes = 4 # EVENKEEL_NODES",
        "rounds = 5 # --rounds",
    ];
    assert_eq!(["policy", "slots", "delay", "nodes", "rounds"].map(|name| line_of(&config, name)), expected);
    lab.run("node config > saved.toml && node config --config saved.toml").exits(0);
}

#[test]
fn a_bad_setting_is_refused_with_its_place_and_what_is_allowed() {
    let lab = Lab::new();
    let cases = [
        ("load_probability = 1.5", "bad.toml: load_probability cannot be \"1.5\": expected a number from 0 to 1"),
        ("load_probabilty = 0.5", "bad.toml: there is no setting \"load_probabilty\"; did you mean load_probability?"),
        ("[compute]\nthreads = 2", "bad.toml: there is no setting \"compute\"; the settings are role, "),
        ("threads = 2.6", "expected a whole number from 1 to 1024"),
        ("policy = 'fastest'", "expected one of adaptive, random, load-balancing"),
        ("\ndelay = 3s", "line 2"),
    ];
    for (text, complaint) in cases {
        lab.write("bad.toml", text);
        lab.run("node config --config bad.toml --threads 1").refuses(2, complaint);
    }
    lab.run("node --role compute --load-probability nan").refuses(2, "--load-probability: ");
    lab.run("EVENKEEL_THREDS=2 node config").refuses(2, "EVENKEEL_THREDS: there is no setting");
    lab.run("node --config missing.toml").refuses(2, "missing.toml: cannot read");
    lab.run("node").refuses(2, "give a command or a --role");
}

#[test]
fn a_path_in_a_file_starts_from_that_files_folder() {
    let lab = Lab::new();
    lab.write("text", "good");
    lab.write("etc/a.toml", "work_dir = 'scratch'");
    lab.write("etc/b.toml", "work_dir = '~/scratch'");
    lab.run("node run text --config etc/a.toml && node run text --config etc/b.toml").exits(0);
    assert!(lab.path("etc/scratch").exists() && lab.home("scratch").exists());
}
