//! The `node` binary.

fn main() -> std::process::ExitCode {
    evenkeel::cli::main()
}
