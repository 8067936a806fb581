# shellcheck shell=sh
# Runs Rust tests for a suite. Source it after lib.sh.

# cargo_cases LABEL ARGUMENT...: runs `cargo test` and reports each test under LABEL.
# shellcheck disable=SC2154 # `capture` sets the captured_ variables.
cargo_cases() {
    cases_label=$1
    shift
    capture "${CARGO:-cargo}" test --locked --lib --target-dir "$BUILD/tools" "$@"
    passed=$(printf '%s\n' "$captured_output" | sed -n 's/^test \([^ ]*\) .*\.\.\. ok$/\1/p')
    for name in $passed; do
        pass "$cases_label: $name"
    done
    if [ "$captured_status" -ne 0 ] || [ -z "$passed" ]; then
        show_captured
        fail "$cases_label: cargo test"
    fi
}
