# shellcheck shell=bash
# Lets cargo build for macOS and Windows on Debian, and run what it built for Windows. Source it, as root.

laptop_tools=${LAB_TOOLS:-$HOME/.cache/lab-tools}-laptop
rust_version=$(rustc --version | cut -d' ' -f2)
laptop_debs=(gcc-mingw-w64-x86-64-win32 wine64 zip unzip)
dpkg -s "${laptop_debs[@]}" >/dev/null 2>&1 ||
  { apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${laptop_debs[@]}" >/dev/null; }

# The standard library is built from its source, which serves every target and needs no rustup.
[[ -d $laptop_tools/$rust_version/lib/rustlib/src ]] ||
  micromamba create -q -y -p "$laptop_tools/$rust_version" -c conda-forge --no-deps "rust-src=$rust_version"
export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std,panic_abort
export __CARGO_TESTS_ONLY_SRC_ROOT=$laptop_tools/$rust_version/lib/rustlib/src/rust/library

wine=/usr/lib/wine/wine64
export WINEPREFIX=$laptop_tools/wine WINEDEBUG=-all CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=$wine
random=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
[[ -d $WINEPREFIX ]] || $wine wineboot --init >/dev/null 2>&1
[[ -f $random ]] || x86_64-w64-mingw32-gcc -shared -o "$random" "$(dirname "${BASH_SOURCE[0]}")/random.c" -ladvapi32
