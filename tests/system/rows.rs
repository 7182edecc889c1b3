//! `--column` and `--lines`.

use crate::harness::Lab;

const ADDED: &str = "sentiment_positive,sentiment_negative,sentiment_score";

/// What `score` prints for a file of this name and content, which must be what `run` prints.
#[track_caller]
fn scored(name: &str, content: impl AsRef<[u8]>, options: &str) -> String {
    let lab = Lab::new();
    lab.write(name, content);
    let [score, run] =
        ["score", "run --split 20"].map(|verb| lab.run(&format!("node {verb} {name} {options}")).exits(0).out);
    assert_eq!(score, run);
    score
}

#[test]
fn cells_pass_unchanged_in_their_own_format() {
    let table = "\u{feff}\"id\";Text\r\n=1;\"Good;\r\n\"\"bad\"\", good\"\r\n\r\n2;\r\n\"3\";5\" of awful";
    assert_eq!(
        scored("t.csv", table, "--column text"),
        format!(
            "\u{feff}\"id\";Text;{}\r\n=1;\"Good;\r\n\"\"bad\"\", good\";2;1;0.3333333333333333\r\n2;;;;\r\n\"3\";5\" of awful;0;1;-1.0\r\n",
            ADDED.replace(',', ";")
        )
    );
    assert_eq!(
        scored("t.tsv", "a\ttext\n1\t\"Great\" film\n", "--column text --keep a").lines().last(),
        Some("1\t1\t0\t1.0")
    );
    assert_eq!(
        scored("one.csv", "text\ngood, not so\n", "--column text"),
        format!("text,{ADDED}\n\"good, not so\",1,0,1.0\n")
    );
    assert_eq!(scored("none.csv", "id,text", "--column text"), format!("id,text,{ADDED}\n"));
}

#[test]
fn a_table_scores_the_same_however_it_was_saved() {
    let clean = "id,text\n1,naïve café\n2,\"good, fine\"\n";
    let expected = scored("t.csv", clean, "--column text --format jsonl");
    assert!(expected.starts_with(
        r#"{"id":"1","text":"naïve café","sentiment_positive":0,"sentiment_negative":1,"sentiment_score":-1.0}"#
    ));
    let utf16 = Vec::from_iter(
        "\u{feff}id\ttext\r\n1\tnaïve café\r\n2\tgood, fine\r\n".encode_utf16().flat_map(u16::to_le_bytes),
    );
    for (saved, options) in [
        (utf16, ""),
        (clean.replace('\n', "\r").into(), ""),
        (b"id,text\n1,na\xefve caf\xe9\n2,\"good, fine\"".into(), "--encoding latin1"),
        ("sep=;\nid;text\n1;naïve café\n2;good, fine\n".into(), ""),
        (format!("Text,\n\n{clean}\n\n").replace("Text,", "Our survey,").into(), ""),
        (format!("text\n{clean}").into(), ""),
        ("id,text\n1,naïve café,\n2,\"good, fine\",\n".into(), ""),
    ] {
        assert_eq!(scored("t.txt", saved, &format!("--column text --format jsonl {options}")), expected);
    }
    let old_mac = scored("t.csv", "id,text\r1,\"bad\n\n\nday\"\r2,good\r", "--column text --keep id");
    assert_eq!(old_mac, format!("id,{ADDED}\n1,0,1,-1.0\n2,1,0,1.0\n"));
    let lab = Lab::new();
    lab.write("t.csv", format!("Title\n{clean}"));
    lab.run("node run t.csv --column text").exits(0).says("the row above the header of t.csv is skipped");
}

#[test]
fn objects_keep_their_values_as_they_were_written() {
    let posts = "{\"id\": 12345678901234567890, \"a\": {\"b\": \"g\\u006fod \\ud83d\"}, \"ok\": false}\r\n\n{}\n{\"a.b\": \"bad\"}";
    let ends = [
        r#"1,"sentiment_negative":0,"sentiment_score":1.0}"#,
        r#"null,"sentiment_negative":null,"sentiment_score":null}"#,
    ];
    let lines = scored("p.json", posts, "--column a.b");
    assert_eq!(
        Vec::from_iter(lines.lines().take(2)),
        [
            format!(
                r#"{{"id": 12345678901234567890, "a": {{"b": "g\u006fod \ud83d"}}, "ok": false,"sentiment_positive":{}"#,
                ends[0]
            ),
            format!(r#"{{"sentiment_positive":{}"#, ends[1])
        ]
    );
    assert_eq!(
        scored("p.jsonl", posts, "--column a.b --keep id --format csv"),
        format!("id,{ADDED}\n12345678901234567890,1,0,1.0\n,,,\n,0,1,-1.0\n")
    );
    let array = scored("a.json", "[\n {\"t\": \"good, [\"},\n {\n  \"t\": \"bad\"\n }\n]\n", "--column t");
    let array: serde_json::Value = array.parse().unwrap();
    assert_eq!((&array[0]["t"], &array[1]["sentiment_score"], array.get(2)), (&"good, [".into(), &(-1.0).into(), None));
    assert_eq!(scored("a.json", "[]", "--column t"), "[]\n");
}

#[test]
fn text_that_is_moved_into_csv_is_no_formula() {
    let expected = format!("'=a,t,{ADDED}\n-1.5,\"'@you, good\",1,0,1.0\n");
    assert_eq!(scored("p.jsonl", r#"{"=a": -1.5, "t": "@you, good"}"#, "--column t --format csv"), expected);
    assert_eq!(scored("p.tsv", "=a\tt\n-1.5\t@you, good\n", "--column t --format csv"), expected);
    let lines = scored("p.txt", "=good\r\n\nthe worst line of all three", "--lines");
    assert_eq!(
        lines,
        format!(
            "path,line,text,{ADDED}\np.txt,1,'=good,1,0,1.0\np.txt,2,,,,\np.txt,3,the worst line of all three,0,1,-1.0\n"
        )
    );
}

#[test]
fn several_tables_give_one_result_or_name_their_columns() {
    let lab = Lab::new();
    lab.run("printf 'id,text\\n1,good' > a.csv; printf 'TEXT;id\\nbad, bad;2\\n' | gzip > b.csv.gz; printf 'id,text,x\\n3,,9\\n' > c.csv").exits(0);
    let run = |arguments: &str| lab.run(&format!("node run --column text {arguments}"));
    assert_eq!(
        run("a.csv b.csv.gz").exits(0).out,
        format!("id,text,{ADDED}\n1,good,1,0,1.0\n2,\"bad, bad\",0,2,-1.0\n")
    );
    run("a.csv c.csv").refuses(2, r#"c.csv: it has the columns "id", "text", "x", and the result has "id", "text""#);
    assert_eq!(run("a.csv c.csv --keep id").exits(0).out, format!("id,{ADDED}\n1,1,0,1.0\n3,,,\n"));
    assert!(run("a.csv - --format jsonl < c.csv").exits(0).out.contains(r#"{"id":"3","text":"","x":"9","#));
}

#[test]
fn what_would_be_misread_is_named_with_its_file_and_row() {
    let (lab, rows) = (Lab::new(), "1,\"fine\nday\"\n".repeat(100));
    for (name, content, status, cause) in [
        ("t.csv", "id;body\n1;a\n".into(), 2, r#"t.csv: it has no column "text"; the columns are "id", "body""#),
        ("t.csv", "text,id,text\n".into(), 2, "has the column \"text\" twice"),
        ("t.csv", "text,sentiment_score\n".into(), 2, "has a column \"sentiment_score\" already"),
        ("t.csv", String::new(), 2, "it has no header"),
        ("t.csv", "PK\x03\x04\0".into(), 2, "save it as CSV"),
        (
            "t.csv",
            format!("id,text\n{rows}2,a,b\n"),
            1,
            r#"the row at line 202 of t.csv has 3 cells, and the header has 2: "id", "text""#,
        ),
        ("t.csv", format!("id,text\n{rows}2"), 1, "line 202 of t.csv has 1 cells"),
        ("t.tsv", "id\ttext\n1\t\"Oh\n2\tno\n3\t\"Well\n".into(), 1, "line 2 of t.tsv has a quote that is not closed"),
        (
            "t.jsonl",
            "{\"id\": 1, \"body\": \"a\"}".into(),
            2,
            r#"none of its first 1 objects has "text"; their keys are "id", "body""#,
        ),
        ("t.jsonl", "{\"text\": \"a\"}\n{\"text\": \"b".into(), 1, "line 2 of t.jsonl is not a JSON object"),
        ("t.jsonl", "{\"text\": false}".into(), 1, "something other than text"),
        ("t.json", "[{\"text\": \"a\"}, 7]".into(), 1, "item 2 of t.json is not a JSON object"),
        ("t.json", "[{\"text\": \"a\"}".into(), 2, "it is cut short"),
    ] {
        lab.write(name, content);
        for verb in ["score", "run --split 100"] {
            lab.run(&format!("node {verb} {name} --column text -o out")).exits(status).says(cause);
        }
        assert!(!lab.path("out").exists());
    }
    lab.run("printf 'id\\ttext\\n1\\t\"Oh\\n2\\t5\"\\n' | node score --column text")
        .exits(0)
        .says("line 2 of - has quotes around");
    lab.run("printf 'text\\na\\n\\nb\\n' | node run --column text").exits(0).says("line 3 of - is blank");
    lab.run("node run t.csv --column text --dry-run").refuses(2, "cannot be used with");
    let endless = "(echo id,text; echo '1,\"'; yes) | node run --column text";
    lab.run(endless).exits(2).says("is past the limit of 8 MiB; is a quote left open?");
    lab.run("printf 'text\\ncaf\\351\\n' | node run --column text >/dev/null")
        .exits(0)
        .says("line 2 of - has bytes that are not UTF-8");
}

#[test]
fn a_large_table_is_shared_among_nodes_and_comes_in_order() {
    let lab = Lab::new();
    let row = |n: usize| format!("{n},\"{}\n{}\"", "good ".repeat(n % 5 + 1), "bad ".repeat(n % 3));
    lab.write("t.csv", String::from_iter(["id,text\n".into()].into_iter().chain((0..60_000).map(|n| row(n) + "\n"))));
    let mut cluster = lab.cluster("", &["", ""]);
    let job = cluster.run("submit t.csv --column text --split 20K --format json --detach").json()["id"]
        .as_str()
        .unwrap()
        .to_owned();
    cluster.restart_server();
    let rows = cluster.run(&format!("wait {job}")).exits(0).json();
    assert_eq!(rows.as_array().unwrap().len(), 60_000);
    for (n, row) in rows.as_array().unwrap().iter().enumerate() {
        assert!(
            row["id"].as_str() == Some(&n.to_string())
                && row["sentiment_positive"] == n % 5 + 1
                && row["sentiment_negative"] == n % 3
        );
    }
    cluster.run("submit t.csv --column text --split 20K -o submitted").exits(0);
    let tasks = cluster.run(&format!("tasks {} --format csv", cluster.completes(1))).out;
    assert!(tasks.contains(",n0,") && tasks.contains(",n1,"), "{tasks}");
    lab.run("gzip < t.csv | node score --column text -j3 | cmp - submitted").exits(0);
}

#[test]
fn very_short_rows_need_little_memory() {
    let line = "yes '' | head -n 2200000 | (ulimit -d 120000; node score --lines --format jsonl -j2) | cut -d, -f2 | uniq | wc -l";
    assert_eq!(Lab::new().run(line).exits(0).out, "2200000\n");
}
