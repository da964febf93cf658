fn main() -> std::process::ExitCode {
    hwtally_cli::main()
}
