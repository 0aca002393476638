//! The `fuselage` command.

fn main() -> std::process::ExitCode {
    fuselage_cli::run(std::env::args_os().collect()).into()
}
