//! Compressed texts, `--lexicon`, `--explain` and `--method vader`.

use std::io::Write;

use serde_json::json;

use crate::harness::Lab;

fn packed(extension: &str, text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut packer: Box<dyn Write> = match extension {
        "gz" => Box::new(flate2::write::GzEncoder::new(&mut bytes, Default::default())),
        "zst" => Box::new(zstd::Encoder::new(&mut bytes, 0).unwrap().auto_finish()),
        "bz2" => Box::new(bzip2::write::BzEncoder::new(&mut bytes, Default::default())),
        _ => Box::new(liblzma::write::XzEncoder::new(&mut bytes, 1)),
    };
    packer.write_all(text).unwrap();
    drop(packer);
    bytes
}

#[test]
fn each_member_of_a_compressed_file_counts_and_one_that_is_cut_short_fails() {
    let lab = Lab::new();
    for extension in ["gz", "zst", "bz2", "xz"] {
        let (name, whole) =
            (format!("a.{extension}"), [packed(extension, b"good bad go"), packed(extension, b"od")].concat());
        lab.write(&name, &whole);
        assert_eq!(lab.run(&format!("node run {name} --format json")).exits(0).ranking(), [(name.clone(), 2, 1)]);
        for verb in ["score", "run"] {
            assert!(lab.run(&format!("cat {name} | node {verb} -")).exits(0).out.contains("0.3333"));
        }
        for length in [0, 5, whole.len() - 3] {
            lab.write(&name, &whole[..length]);
            for job in ["", "--method vader", "--lines"] {
                let ended = lab.run(&format!("node run {name} {job}")).says("it is cut short");
                assert_ne!(ended.status, Some(0));
            }
        }
    }
}

#[test]
fn json_is_not_taken_for_prose() {
    let lab = Lab::new();
    lab.run("mkdir in; echo '{\"a\": false}' | tee in/a.JSON | gzip > in/b.ndjson.gz; echo good > in/c").exits(0);
    let ended =
        lab.run("node run in --format json").exits(1).says("in/b.ndjson.gz failed").says("name its text with --column");
    assert_eq!(ended.ranking(), [("in/c".into(), 1, 0)]);
}

#[test]
fn weights_and_their_words_reach_every_format_and_interface() {
    let lab = Lab::new();
    lab.write("weights.csv", "word;weight\ngood;0,1\nnot good;-2\nfine;0,2\n:);1\n");
    lab.run("mkdir in; printf 'Good, fine; not\\ngood. Not. Good' > in/a; echo fine > in/b; printf '\\0' > in/c")
        .exits(0);
    let (cluster, options) = (lab.cluster("", &[""]), "--lexicon weights.csv --explain 2");
    let submitted =
        cluster.run(&format!("submit in {options} --format json")).exits(1).says("are not words or phrases");
    let words = json!([{"word": "not good", "total": -2.0}, {"word": "fine", "total": 0.2}]);
    assert_eq!(
        submitted.json()["files"][1],
        json!({"path": "in/a", "positive": 0.4, "negative": 2, "score": -1.6 / 2.4, "words": words})
    );
    let csv = lab.run(&format!("node run in {options} --format csv")).out;
    assert_eq!(
        csv,
        format!(
            "path,positive,negative,score,words,error\nin/b,0.2,0,1,fine=0.2,\nin/a,0.4,2,{},\"not good=-2; fine=0.2\",\nin/c,,,,,not text\n",
            -1.6 / 2.4
        )
    );
    assert_eq!(lab.run(&format!("node score in {options} | node rank --format csv")).out, csv);
    assert!(lab.run(&format!("node run in/b {options}")).out.ends_with(" 0.2          0  in/b  (fine=0.2)\n"));
    let row = lab.run(&format!("node run in/b --lines --keep line {options} --format jsonl")).exits(0).json();
    assert_eq!((&row["sentiment_positive"], &row["sentiment_words"][0]), (&json!(0.2), &words[1]));
    assert!(
        lab.run("echo bad good bad | node score - --explain 1")
            .out
            .ends_with("words=[{\"word\":\"bad\",\"total\":-2.0}]\n")
    );
}

#[test]
fn vader_scores_files_and_rows_and_states_its_limit() {
    let lab = Lab::new();
    lab.run("mkdir in; echo 'Not good!' > in/a; echo a table > in/b; : > in/c").exits(0);
    let files = lab.run("node run in --method vader --format csv").exits(0).out;
    assert_eq!(
        files,
        "path,positive,negative,score,neutral,error\nin/b,0,0,0,1,\nin/a,0,0.73,-0.4015,0.27,\nin/c,0,0,,0,\n"
    );
    assert_eq!(lab.run("node score in --method vader | node rank --format csv").out, files);
    let rows = lab.run("node run in/a --lines --keep text --method vader").exits(0).out;
    assert_eq!(
        rows,
        "text,sentiment_positive,sentiment_negative,sentiment_score,sentiment_neutral\nNot good!,0.0,0.73,-0.4015,0.27\n"
    );
    lab.run("yes | node score - --method vader").exits(1).says("past VADER's limit of 32 MiB");
    lab.run("node run in --method vader --lexicon in/a").refuses(2, "has its own words");
}
