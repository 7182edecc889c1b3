//! How help is laid out. `--help` has every option, in groups, and `-h` has the usual ones, on one screen.

use clap::Command;

use super::common::program;

pub const EVERYWHERE: &str = "Options of every command";

const FIRST_STEPS: &str = "\
  NODE demo --dashboard                        watch both systems, on built-in data
  NODE run books/                              rank texts by sentiment, on this machine
  NODE run logs/ --map 'wc -l {}'              run a command on each file";

const MORE_EXAMPLES: &str = "\
  NODE run --map './sim {1} {2}' ::: a b ::: 1 2    or on each combination
  NODE run logs/ --hosts a,b --map 'wc -l {}'  or on other machines, through ssh
  NODE --role server --listen 0.0.0.0          start a server,
  NODE --role compute --server lab-1           a compute node on each machine,
  NODE submit books/ --server lab-1            and give them a job
  NODE --role registry --nodes 2 --threads 2 --rounds 5    start a registry,
  NODE --role ring > mined.txt                             and each ring node

`NODE config` shows every setting's default or current value.";

const SOURCES: &str = "\
Tasks come from one of these:
  PATH...               each file
  ::: VALUE...          each value; with several lists, each combination. Lists come last
  :::: FILE             the same, with the file's lines as the list
  :::+ and ::::+        the same, paired with the list before
  --table FILE          each row
  none of them          each line of standard input";

/// Headings, each with the ids of its options, in order.
type Groups = &'static [(&'static str, &'static str)];

const OF_A_JOB: Groups = &[
    ("Tasks", "glob table null split header output_header batch"),
    ("Your own commands", "map marker shell env creates send ok_exit timeout retries halt backups dry_run"),
    ("Reducing", "reduce by_key reducers combine"),
    ("What a task reserves", "cpus memory gpus"),
    ("Sentiment", "column lines keep method lexicon explain words encoding positive negative"),
    ("The result", "output format tag unordered resume resume_failed detach joblog timeline"),
    ("The dashboard", "dashboard dashboard_listen metrics_token"),
    ("Machines", "server threads hosts hosts_file ssh patience total_memory gpu_ids"),
    ("Disk and memory", "work_dir cache_dir cache_size sort_memory"),
    ("Studying scheduling", "policy load_probability delay slots"),
];
const USUAL_OF_A_JOB: &str = "paths map reduce column method output resume detach server threads hosts";

const OF_THE_ROLES: Groups = &[
    ("Roles", "role listen threads"),
    ("A server", "policy work_dir keep_jobs keep_for hosts hosts_file ssh"),
    ("A compute node", "server name allow_commands total_memory gpu_ids cache_dir cache_size sort_memory drain"),
    ("Its injected load", "load_probability delay slots"),
    ("A registry", "nodes rounds difficulty balance dashboard dashboard_listen metrics_token"),
    ("A ring node", "registry advertise"),
];

pub fn arrange(parser: Command) -> Command {
    let examples = |text: String| text.replace("NODE", &program());
    let parser = parser
        .after_help(examples(format!("To begin with:\n  {FIRST_STEPS}")))
        .after_long_help(examples(format!("Examples:\n  {FIRST_STEPS}\n  {MORE_EXAMPLES}")));
    group(parser, OF_THE_ROLES, "role").mut_subcommands(|command| match command.get_name() {
        "run" | "submit" => group(command, OF_A_JOB, USUAL_OF_A_JOB)
            .after_help("Without a PATH, tasks come from `::: VALUE...`, --table or standard input.")
            .after_long_help(SOURCES),
        "config" => group(command, OF_THE_ROLES, "").after_help("Each setting is also an option: see --help."),
        _ => command,
    })
}

fn group(mut command: Command, groups: Groups, usual: &str) -> Command {
    let ids = groups.iter().flat_map(|&(heading, ids)| ids.split(' ').map(move |id| (heading, id)));
    for (place, (heading, id)) in ids.enumerate() {
        // This also moves it to the end, and headings come in the order of their first options.
        if command.get_arguments().any(|arg| arg.get_id() == id) {
            command = command.mut_arg(id, |arg| arg.help_heading(heading).display_order(place));
        }
    }
    command.mut_args(|arg| {
        let is_usual = usual.split(' ').any(|id| arg.get_id() == id);
        arg.hide_short_help(!is_usual)
    })
}
