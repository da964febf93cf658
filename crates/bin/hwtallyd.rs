fn main() -> std::process::ExitCode {
    hwtally_daemon::main()
}
