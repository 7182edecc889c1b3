//! Real books, from the folder that `TEST_CORPUS` names. It holds `shakespeare/`, `books.tar.xz` and
//! `books.expected.tsv`.

use crate::harness::{Counted, Lab, POLICIES};

fn check_everywhere(lab: &Lab, job: &str, mut expected: Vec<Counted>) {
    expected.sort_by(|a, b| (b.1 * a.2).cmp(&(a.1 * b.2)).then(a.0.cmp(&b.0)));
    let nodes =
        ["0.8", "0.6", "0.5", "0.2"].map(|probability| format!("--load-probability {probability} --delay 50ms"));
    for policy in POLICIES {
        let cluster = lab.cluster(&format!("--policy {policy}"), &nodes.each_ref().map(String::as_str));
        assert_eq!(
            cluster.run(&format!("submit {job} --format json")).exits(0).ranking(),
            expected,
            "{policy} over TCP"
        );
        assert_eq!(
            lab.run(&format!("node run {job} --format json --policy {policy} {}", nodes[2])).exits(0).ranking(),
            expected,
            "{policy}"
        );
    }
}

fn lab_with_corpus() -> Lab {
    let (lab, corpus) =
        (Lab::new(), std::env::var_os("TEST_CORPUS").expect("TEST_CORPUS names the folder of real texts"));
    std::os::unix::fs::symlink(std::fs::canonicalize(corpus).unwrap(), lab.path("corpus")).unwrap();
    lab
}

#[test]
#[ignore = "needs TEST_CORPUS"]
fn shakespeare_has_the_published_counts() {
    let published =
        [("comedies", 14390, 12450), ("tragedies", 12485, 13548), ("histories", 10922, 12089), ("poems", 2681, 3419)];
    let expected =
        published.map(|(name, positive, negative)| (format!("corpus/shakespeare/{name}"), positive, negative));
    check_everywhere(&lab_with_corpus(), "corpus/shakespeare --words hyphenated", expected.into());
}

#[test]
#[ignore = "needs TEST_CORPUS"]
fn the_books_have_the_counts_of_an_independent_counter() {
    let lab = lab_with_corpus();
    lab.run("tar xf corpus/books.tar.xz").exits(0);
    let mut expected = csv::ReaderBuilder::new()
        .delimiter(b'\t')
        .has_headers(false)
        .from_path(lab.path("corpus/books.expected.tsv"))
        .unwrap();
    check_everywhere(&lab, "books", expected.deserialize().map(Result::unwrap).collect());
}
