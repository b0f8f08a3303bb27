# The part that measures what counting calls costs.

# Prints the nanoseconds of a bare system call, and of a connection in a namespace of its own.
connect_times() { echo "$(/run/stress calls) $(unshare --net sh -c 'ip link set lo up && exec /run/stress connects')"; }

# least COLUMN FILE
least() { cut -d' ' -f"$1" "$2" | percentile 1; }

start_bare_agent() {
  env -u KUBECONFIG "$PORTWATCH" agent --ebpf=on >/run/calls-agent.log &
  agent=$!
  within 30 grep Watching /run/calls-agent.log
}

measure_hooks() {
  local agent bare all of_calls
  rm -f /run/bare-times /run/traced-times
  # Other work only ever adds time, so the two take turns, and the quickest of each counts.
  for _ in 1 2 3 4 5; do
    connect_times >>/run/bare-times
    start_bare_agent
    connect_times >>/run/traced-times
    kill "$agent"
    wait "$agent"
  done
  bare=$(least 2 /run/bare-times)
  all=$(figure %.0f "$(least 2 /run/traced-times) - $bare")
  # The tracer on sys_exit slows each of the five system calls, and that is no cost of the hooks for calls.
  of_calls=$(figure %.0f "$all - 5 * ($(least 1 /run/traced-times) - $(least 1 /run/bare-times))")
  row "What the hooks for calls add to a connect, accept and close" "$of_calls ns" "the whole, $bare ns" "$(figure %.3f "$of_calls / $bare")" "at most 0.05"
  row "The same with all hooks" "$all ns" "the whole, $bare ns" "$(figure %.3f "$all / $bare")" "at most 0.1"
}

measure_rate() {
  local before calls caller
  deploy_agent
  /run/stress connects 10000 &
  caller=$!
  sleep 10
  before=$(nanoseconds_used "$agent") calls=$(metric 'calls_total.*outgoing')
  sleep 60
  calls=$(($(metric 'calls_total.*outgoing') - calls))
  row "The agent's CPU at $((calls / 60)) new connections a second" "$(millicores "$agent" "$before" 60) millicores" "" "" "5 millicores"
  kill $caller
}
