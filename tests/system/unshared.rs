//! Nodes and servers that cannot see the submitter's files.

use crate::harness::{Cluster, Lab, eventually};

/// Shell code that goes before the binary's command, to run it with `mounts` done in a namespace of its own.
fn apart(mounts: &str) -> String {
    format!("THROUGH='unshare --map-root-user --mount sh -c'; FIRST='{mounts} && cd / && exec \"$0\" \"$@\"'")
}

/// It finds `~/other`, if there is one, at the path of the submitter's directory.
fn blind() -> String {
    apart("mkdir -p ~/other && mount --bind ~/other ~/work")
}

/// Calls `test` with a node that is blind, first on a server that is not and then on one that is.
fn on_blind_clusters(test: impl Fn(&Lab, &mut Cluster)) {
    for server in [":".into(), blind()] {
        let lab = Lab::new();
        let mut cluster = lab.cluster_after(&server, "", &[]);
        cluster.add_node(&blind(), "--allow-commands");
        test(&lab, &mut cluster);
    }
}

#[test]
#[ignore = "needs mount namespaces"]
fn another_file_at_the_same_path_is_never_taken_for_the_input() {
    on_blind_clusters(|lab, cluster| {
        let expected = lab.texts(30);
        lab.run(
            "cp -a in ~/other; sed -i 's/good/food/g' ~/other/in/*; for it in in/*; do touch -r $it ~/other/$it; done",
        )
        .exits(0);
        cluster.add_node(&apart("mount --bind ~/other/in ~/work/in"), "--allow-commands");
        for _ in 0..2 {
            assert_eq!(cluster.run("submit in --format json").exits(0).ranking(), expected);
            assert_eq!(cluster.run("submit in --map 'cat {}' --batch 4").exits(0).out, lab.run("cat in/*").out);
            cluster.nodes.drain(..1.min(cluster.nodes.len() - 1));
        }
        let piped = lab.run(&format!("echo good | node submit - --map 'cat {{}}' --server {}", cluster.address));
        assert_eq!(piped.exits(0).out, "good\n");
    });
}

#[test]
#[ignore = "needs mount namespaces"]
fn a_task_is_sent_what_its_line_names_and_no_more() {
    on_blind_clusters(|lab, cluster| {
        lab.run("mkdir -p in lib/deep out/a unused ../up; touch in/1 in/2 lib/deep/.x named value.cfg .env out/old ../up/x ../secret");
        lab.write("list", "#!/bin/sh\nfind . ../up ../secret 2>/dev/null | LC_ALL=C sort; stat -c %a list");
        lab.run("chmod 750 list").exits(0);
        let submit =
            |arguments: &str| cluster.run(&format!("submit {arguments}")).exits(0).out.trim().replace('\n', " ");
        assert_eq!(
            submit("in/1 --send lib --map './list {} named --config=value.cfg .env ../secret out/a/$USER.txt'"),
            ". ./in ./in/1 ./lib ./lib/deep ./lib/deep/.x ./list ./named ./out ./out/a ./value.cfg 750"
        );
        assert_eq!(submit("../up/x --map './list {}'"), ". ../up ../up/x ./list 750");
        lab.write("../up/x", "outside");
        assert_eq!(submit("~/up/x $PWD/in/1 --map 'cat {}'"), "outside");
        cluster.run("submit in/1 --map 'cat name${u-d} {}'").exits(1).says("name it with --send");
        let dry = lab.run("node run in/1 --hosts unused --send lib --map './list {} .env' --dry-run").exits(0).out;
        assert_eq!(dry, "# every task is sent: lib/deep/.x\n./list in/1 .env\n# is sent: in/1 list\n");
    });
}

#[test]
#[ignore = "needs mount namespaces"]
fn what_a_task_writes_comes_back_unless_something_would_be_lost() {
    on_blind_clusters(|lab, cluster| {
        lab.run(
            "mkdir in; echo A > in/a; echo B > in/b; echo mine > taken; echo old > declared; touch log; ln -s .. up",
        );
        let map = "mkdir -p new/empty __pycache__; touch __pycache__/x; cp {} new/{/}; chmod 700 new/{/}; ln -s {/} new/to-{/}; \
                   echo same > common; echo more >> {}";
        cluster.run(&format!("submit in --map '{map}' --reduce 'cat new/a new/b > joined; rm new/a'")).exits(0);
        let listed = lab.run(
            "find new -printf '%p:%y ' | xargs -n1 | sort | xargs; cat new/to-a in/b common joined; stat -c %a new/b",
        );
        assert_eq!(
            listed.out,
            "new/a:f new/b:f new/empty:d new/to-a:l new/to-b:l new:d\nA\nB\nmore\nsame\nA\nB\n700\n"
        );
        cluster.run("submit --map 'echo {} > declared' --creates declared ::: new").exits(0);

        let causes = [
            ("--map 'echo {} > take${u-n}' ::: x", "taken: a different one is already there"),
            ("--map 'mkdir u${u-p}; echo {} > u${u-p}/escaped' ::: x", "leads outside"),
            ("--map 'ln -s ../{} link' ::: x", "link: it leads outside"),
            ("--map 'touch ../{}' ::: escaped", "only files inside the job's directory come back"),
            ("--map 'touch failed; mkdir take${u-n}; : {}' ::: x", "a file is in the place of its folder"),
            ("$PWD/in/a --map 'cp {} copy/{}' --creates 'copy/{}'", "give the inputs by relative paths"),
            ("--map 'touch failed; exit {}' ::: 3", "exit status 3"),
        ];
        for (arguments, cause) in causes {
            cluster.run(&format!("submit -o result {arguments}")).exits(1).says(cause);
        }
        // Neither ends until both have been sent the log.
        let append = "touch ~/began-{}; until test -e ~/began-1 -a -e ~/began-2; do sleep 0.01; done; echo ok >> log";
        cluster.run(&format!("submit --map '{append}' ::: 1 2")).exits(1).says("log: it has changed since it was sent");
        assert_eq!(
            lab.run("cat taken declared; wc -l < log; ls -d ../escaped link copy result __pycache__").out,
            "mine\nnew\n1\n"
        );
    });
}

#[test]
#[ignore = "needs mount namespaces"]
fn a_job_that_would_write_outside_waits_for_a_node_that_shares_the_directory() {
    for outside in
        ["'echo {} > ~/outside'", "'echo {} | tee ../outside' --creates ../outside", "'echo {} > up/outside'"]
    {
        let lab = Lab::new();
        lab.run("ln -s .. up");
        let mut cluster = lab.cluster("", &[]);
        cluster.add_node(&blind(), "--allow-commands");
        cluster.run("submit --map 'echo {} > /dev/null 2>&1' ::: a").exits(0);
        let mut job = cluster.spawn(&format!("submit --map {outside} ::: a"));
        cluster.server.logs("declined: it does not share the job's directory");
        cluster.add_node(":", "--allow-commands");
        job.end().exits(0);
        assert_eq!(lab.read("../outside"), "a\n");
    }
}

#[test]
#[ignore = "needs mount namespaces"]
fn a_shared_file_travels_once_and_the_cache_is_bounded() {
    let lab = Lab::new();
    let mut cluster = lab.cluster("", &[]);
    cluster.add_node(&blind(), "--allow-commands --cache-size 30M");
    lab.run("head -c 20000000 /dev/urandom > model; cp model renamed; head -c 20000000 /dev/urandom > second");
    // The server reads each file once for its digest, and once more if it sends it.
    let reads = || {
        let counts = std::fs::read_to_string(format!("/proc/{}/io", cluster.server.id())).unwrap();
        counts.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 20_000_000
    };
    for (file, expected) in [("model", 2), ("renamed", 3), ("second", 5)] {
        let sums = cluster.run(&format!("submit --map 'cksum {file}; : {{}}' ::: $(seq 12)")).exits(0).out;
        assert_eq!((sums, reads()), (lab.run(&format!("cksum {file}")).out.repeat(12), expected));
        eventually("only the cache is left", || (lab.run("find ~/.cache -type f | wc -l").out == "1\n").then_some(()));
    }
    cluster.run("submit --map 'echo more >> model; : renamed {}' ::: 1").exits(0);
    assert_eq!(lab.run("stat -c %s model renamed").out, "20000005\n20000000\n");
    let meet = "touch ~/began-{}; until test -e ~/began-1 -a -e ~/began-2; do sleep 0.01; done";
    cluster.run(&format!("submit --map '{meet}; echo {{}} >> second' ::: 1 2")).exits(1).says("changed in place");
    assert_eq!(cluster.run("submit --map cksum ::: second").exits(0).out, lab.run("cksum second").out);
}

#[test]
#[ignore = "needs mount namespaces"]
fn uploads_outlast_the_client_and_a_restart_and_a_retry_brings_what_was_mended() {
    let lab = Lab::new();
    lab.run(
        "mkdir in; head -c 9000000 /dev/urandom > in/a; echo bad > in/b; echo 'grep -qx bad $1 || cp $1 $1.out' > step",
    )
    .exits(0);
    let mut cluster = lab.cluster_after(&blind(), "", &[]);
    let job = cluster.run("submit in --detach --map 'sh step {}' --creates '{}.out'").exits(0).out;
    cluster.server.kill();
    cluster.server = lab.spawn_after(&blind(), &format!("--role server --listen {}", cluster.address));
    cluster.add_node(&blind(), "--allow-commands");
    cluster.run(&format!("wait {}", job.trim())).exits(1).says("in/b.out, which it --creates, was not written");
    lab.run("cmp in/a in/a.out && echo edited > in/a.out && echo mended > in/b && echo 'rev $1 > $1.out' > step")
        .exits(0);
    cluster.run(&format!("retry {}", job.trim())).exits(0);
    assert_eq!(lab.run("cat in/*.out").out, "edited\ndednem\n");
    eventually("the uploads go", || lab.run("find ~/.local -name mirror").out.is_empty().then_some(()));
}

#[test]
#[ignore = "needs mount namespaces"]
fn tasks_start_while_the_client_uploads_and_it_goes_on_after_a_restart() {
    let lab = Lab::new();
    lab.run("echo first > a; head -c 30000000 /dev/urandom > b").exits(0);
    let mut cluster = lab.cluster_after(&blind(), "", &["--allow-commands"]);
    let mut client = cluster.spawn("submit --map 'cksum {}'");
    client.type_line("a");
    client.prints(&lab.run("cksum a").out);
    client.type_line("b");
    eventually("it is uploading", || {
        (!lab.run("find ~/.local -name 'arriving-*' -o -name b").out.is_empty()).then_some(())
    });
    cluster.server.kill();
    cluster.server = lab.spawn_after(&blind(), &format!("--role server --listen {}", cluster.address));
    assert_eq!(client.end().exits(0).out, lab.run("cksum a b").out);
}

#[test]
#[ignore = "needs mount namespaces"]
fn links_times_modes_and_absolute_paths_mean_what_they_do_in_place() {
    on_blind_clusters(|lab, cluster| {
        lab.run(
            "mkdir -p out ../far/sub; echo stale > ~/other/ref; for it in ref a b c ../far/a; do echo $it > $it; done",
        )
        .exits(0);
        lab.run("ln -s a to-a; ln -s b to-b; ln -s ../far/sub far").exits(0);
        let jobs = [
            "to-a --map 'sed -i s/a/replaced/ {}'",
            "to-b --map 'echo through >> {}'",
            "c --map 'cp -p {} t; sleep 0.02; printf X | dd of={} conv=notrunc status=none; touch -r t {}; rm t'",
            "a --map \"cat $PWD/ref {} > $PWD/out/joined; mkdir -m 700 private\"",
            "a --map 'ln -s {} latest' --creates latest",
            "b --map 'ln -s {} latest' --creates latest",
        ];
        for job in jobs {
            cluster.run(&format!("submit {job}")).exits(0);
        }
        let left = lab.run("cat to-a a b c out/joined; readlink to-a to-b latest; stat -c %a private").out;
        assert_eq!(left.replace('\n', " "), "replaced a b through X ref a b b 700 ");
        let misled = cluster.run("submit far/../a a --map 'cat {}'").says("has .. after a link");
        assert_ne!(misled.status, Some(0));
        assert_eq!(cluster.run("submit a --map 'ls out/* {} | wc -l' --send out").exits(0).out, "2\n");
    });
}

#[test]
#[ignore = "needs mount namespaces"]
fn a_mirror_keeps_what_was_returned_and_forgets_what_was_deleted() {
    let lab = Lab::new();
    lab.run("echo old > a; echo old > b; touch stop").exits(0);
    let mut cluster = lab.cluster_after(&blind(), "", &[]);
    cluster.add_node(&blind(), "--allow-commands");
    let job = cluster.run("submit --detach --map 'test ! -e stop -a -n {}' ::: 1").exits(0).out;
    cluster.run(&format!("wait {}", job.trim())).exits(1);
    lab.run("rm stop");
    cluster.run(&format!("retry {}", job.trim())).exits(0);

    let mut client = cluster.spawn("submit --map 'test {} != a || echo new > ${u-b}; cat {}'");
    client.type_line("a");
    client.prints("old\n");
    client.type_line("b");
    assert_eq!(client.end().exits(1).says("cannot bring back b").out, "old\nnew\n");
}

#[test]
#[ignore = "needs mount namespaces"]
fn pieces_and_keys_need_nothing_shared() {
    on_blind_clusters(|lab, cluster| {
        let text = crate::split::awkward_text(lab);
        crate::keys::awkward_lines(lab);
        lab.run("cp -p text ~/other; sed -i s/x/y/ ~/other/text; seq 300000 > ~/long; echo cat > pass.sh").exits(0);
        for paths in ["text", "- < text"] {
            assert!(cluster.run(&format!("submit {paths} --split 8K --map 'sh pass.sh'")).exits(0).out == text);
        }
        let job = cluster.run("submit ~/long --split 1M --header --output-header --map cat --detach").exits(0).out;
        assert!(cluster.run(&format!("wait {}", job.trim())).exits(0).out == lab.read("../long"));
        cluster
            .run("submit in --split 20K --map cat --by-key --combine 'sh pass.sh' --reducers 3 --reduce cat -o out")
            .exits(0);
        lab.run("cmp out sorted").exits(0);
    });
}

#[test]
#[ignore = "needs mount namespaces"]
fn rows_need_nothing_shared() {
    on_blind_clusters(|lab, cluster| {
        lab.run("(echo id,text; seq 5000 | sed 's/$/,good/') > t.csv; sed s/good/food/ t.csv > ~/other/t.csv").exits(0);
        assert!(
            cluster.run("submit t.csv --column text --split 9K").exits(0).out
                == lab.run("node score t.csv --column text").out
        );
    });
}
