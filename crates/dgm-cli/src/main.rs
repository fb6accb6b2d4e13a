//! The `dgm` command.

fn main() -> std::process::ExitCode {
    dgm_cli::main()
}
