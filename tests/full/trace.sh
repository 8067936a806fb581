#!/bin/sh
# The timeline, as Perfetto's own trace processor reads it.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need node

ui=${XCO_TOOLCHAINS:-$HOME/.cache/xco}/perfetto/ui
if [ ! -f "$ui/trace_processor.wasm" ]; then
    skip trace "Perfetto's trace processor is not installed (try make deps)"
    exit 0
fi
trace=$OUT/trace.pftrace

# gives SQL LINE...: the query's rows are these lines, and the processor has no complaint. The view
# `event` has each slice with the names of its track and of that track's group.
gives() {
    node tests/trace/query.js "$ui" "$trace" "
        create view event as select s.id, s.ts, s.dur, s.depth, s.name, t.name track, g.name home
            from slice s join track t on s.track_id = t.id join track g on t.parent_id = g.id;
        create view arrow as select a.track source, b.track target, a.name cause, b.name effect,
            a.home here, b.home there, b.ts - a.ts delay, b.ts
            from flow join event a on a.id = slice_out join event b on b.id = slice_in;
        select name from stats where severity != 'info' and value > 0
        union all select 'unfinished or nested: ' || name from event where dur < 0 or depth > 0
        union all select * from ($1)" >"$OUT/rows"
    shift
    printf '%s\n' "$@" | diff - "$OUT/rows"
}

# record PROGRAM ARGUMENT...
record() {
    program=$OUT/$1
    shift
    XCO_TRACE=$trace "$program" "$@" >/dev/null 2>&1
}

programs traced cluster

record traced story
check "each fiber's slices are what it did" gives \
    "select track || ': ' || group_concat(name, ', ') from
        (select * from event where name not in ('ready', 'idle') order by ts) group by track" \
    'lead (1): running, sleeping, running, running, joining fiber 3 "reader", running' \
    'parker (2): running, parked, running' \
    'reader (3): running, waiting to read fd 50, running'
check "slices last as long as what they show" gives \
    "select name from event where track = 'lead (1)' and name = 'sleeping' and dur >= 40e6
        union select name from event where name = 'running' and dur >= 20e6
        union select name from event where name = 'idle'" idle running sleeping
check "arrows show who spawned or woke whom" gives \
    "select source || ' > ' || target from arrow order by ts" \
    'lead (1) > parker (2)' 'lead (1) > reader (3)' 'lead (1) > parker (2)' 'reader (3) > lead (1)'

XCO_TRACE_EVENTS=100 record traced deadlock
check "a deadlock writes the last events, and every fiber that waits, under a name that is text" \
    gives "select track || ': ' || name || ' ' || count(*) from event where name != 'ready'
        group by track, name" 'a"\??é (1): parked 1' 'fiber 2: running 100'

record traced crash || :
check "a crash writes the step that was under way, and a poll names its descriptor" gives \
    "select track || ': ' || name from event where name != 'ready' and dur >= 20e6 order by 1" \
    'culprit (2): running' 'poller (1): polling fd 50'

record traced threads
check "each thread is a group" gives \
    "select cast(count(*) as text) from track where name glob 'thread [0-9]*'
        union all select distinct target from arrow where target glob 'eager*'" 2 'eager (2)'

"$OUT/traced" calls >"$trace"
check "what two calls write can be joined" gives \
    "select track || ': ' || name || ' ' || count(*) from event where name != 'ready'
        group by track, name" 'parker (2): parked 2' 'parker (2): running 1' 'writer (1): running 4'

digests_agree() {
    for seed in $(seq 20); do
        [ "$("$OUT/cluster" "$seed")" = "$(XCO_TRACE=$trace "$OUT/cluster" "$seed")" ]
    done
}
check "tracing does not change a simulation's digest" digests_agree
check "a simulation has a group for each host, with its faults" gives \
    "select distinct home from event
        union all select home || ' ' || name from event where track = 'faults' order by 1" \
    other server 'server lost power' 'server restarted' test
check "a message is an arrow that takes its latency" gives \
    "select here || ' > ' || there || ' ' || count(*) from arrow
        where cause glob '1 byte*' and delay between 99e3 and 10.1e6 group by here" \
    'server > test 3' 'test > server 3'

rm "$trace"
record cluster 1 abort || :
check "a simulation that aborts leaves its trace" gives \
    "select name from event where track = 'faults' order by ts" 'lost power' restarted

rm "$trace"
record cluster 1 abort explore || :
check "exploring leaves the trace of the one seed that it reports" gives \
    "select name from event where track = 'faults' order by ts" 'lost power' restarted
