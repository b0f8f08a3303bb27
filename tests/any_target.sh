# shellcheck shell=bash
# Lets cargo build for any target with no rustup: the standard library is built from its source. Source it.

rust_version=$(rustc --version | cut -d' ' -f2)
rust_source=${LAB_TOOLS:-$HOME/.cache/lab-tools}-rust/$rust_version
[[ -d $rust_source/lib/rustlib/src ]] || micromamba create -q -y -p "$rust_source" -c conda-forge --no-deps "rust-src=$rust_version"
export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std,panic_abort __CARGO_TESTS_ONLY_SRC_ROOT=$rust_source/lib/rustlib/src/rust/library
