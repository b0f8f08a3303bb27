# shellcheck shell=bash
# Lets cargo build for macOS and Windows on Debian, and run what it built for Windows. Source it, as root.

laptop_tools=${LAB_TOOLS:-$HOME/.cache/lab-tools}-laptop
laptop_debs=(clang-14 llvm-14 gcc-mingw-w64-x86-64-win32 wine64 zip unzip)
dpkg -s "${laptop_debs[@]}" >/dev/null 2>&1 ||
  { apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${laptop_debs[@]}" >/dev/null; }

# shellcheck source=tests/any_target.sh
source "$(dirname "${BASH_SOURCE[0]}")/../any_target.sh"

wine=/usr/lib/wine/wine64
export WINEPREFIX=$laptop_tools/wine WINEDEBUG=-all CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=$wine
random=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
[[ -d $WINEPREFIX ]] || { mkdir -p "$laptop_tools" && $wine wineboot --init >/dev/null 2>&1; }
# With || as its last line, Bash 5.2 would end a subshell that sources this file.
if [[ ! -f $random ]]; then x86_64-w64-mingw32-gcc -shared -o "$random" "$(dirname "${BASH_SOURCE[0]}")/random.c" -ladvapi32; fi
