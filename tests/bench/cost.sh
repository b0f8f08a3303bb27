# The benchmark's parts, on the lab node. Each adds rows to the table.
# shellcheck source=tests/lab/stress.sh
source "${lab:?}/stress.sh"
# shellcheck source=tests/lab/chart.sh
source "$lab/chart.sh"
# shellcheck source=tests/bench/calls.sh
source "$SUITES/calls.sh"
# shellcheck source=tests/bench/crowded.sh
source "$SUITES/crowded.sh"
# shellcheck source=tests/bench/deployed.sh
source "$SUITES/deployed.sh"
# shellcheck source=tests/bench/refused.sh
source "$SUITES/refused.sh"
# shellcheck source=tests/bench/tenants.sh
source "$SUITES/tenants.sh"

# row MEASURE OURS BESIDE RATIO TARGET
row() { printf '| %s | %s | %s | %s | %s |\n' "$@" >>/run/table; }
# figure FORMAT EXPRESSION
figure() { awk "BEGIN { printf \"$1\", $2 }"; }
# percentile P: of the numbers on standard input.
percentile() { sort -g | awk -v p="$1" '{ all[NR] = $1 } END { if (!NR) exit 1; rank = NR * p / 100; print all[rank == int(rank) ? rank : int(rank) + 1] }'; }
mebibytes() { figure %.1f "$(kibibytes "$@") / 1024"; }
nanoseconds_used() { cat "/proc/$1"/task/*/schedstat | awk '{ sum += $1 } END { printf "%.0f\n", sum }'; }
# millicores PID NANOSECONDS_BEFORE SECONDS
millicores() { figure %.2f "($(nanoseconds_used "$1") - $2) / $3 / 1e6"; }

load_stress
cc -O2 -o /run/floor "$SUITES/floor.c"
row Measure portwatch Beside Ratio Target
row --- --- --- --- ---
for part in $PARTS; do check "$part" "measure_$part"; done
echo "Linux $(uname -r), $(nproc) cores of$(sed -n '/^model name/{s/.*://p;q}' /proc/cpuinfo)"
cat /run/table
