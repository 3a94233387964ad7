# usage: sh THIS_FILE [async|sync], with initdb, pg_ctl and psql on PATH, and not as root. The subscriptions get
# synchronous_commit = off or local; by default both are tried. Status: 0 all held, 1 not all did, 2 it could not run.
give_up() { printf '%s\n' "$1" >&2; exit 2; }
fail() { printf 'FAILED in %s mode at line %s of the scenario: %s\n' $mode $line "$1"; exit 1; }
[ "${1:-both}" != both ] || { sh "$0" async; first=$?; sh "$0" sync; last=$?; exit $((first > last ? first : last)); }
case $1 in async) commit=off ;; sync) commit=local ;; *) give_up "usage: sh $0 [async|sync]" ;; esac
mode=$1 line=0 timeout=@TIMEOUT@ work=/tmp/scenario-$$ nodes= found= stuck= workers=
unset $(env | sed -n 's/^\(PG[A-Z_]*\)=.*/\1/p') PGHOST; psql="psql -XAtq -P null=NULL -v VERBOSITY=verbose"
export LC_ALL=C PGPORT=5432 PGUSER=postgres PGDATABASE=postgres PGCLIENTENCODING=UTF8 PGCONNECT_TIMEOUT=$timeout
mkdir -m 700 $work && cd $work && : >_.allowed || give_up "cannot create $work"
trap 'exec 2>&-; kill -s CONT $(cat *.held); kill $(cat *.pid); for n in $nodes; do pg_ctl -s -D $n -m immediate stop; done; wait; cd /; rm -rf $work' EXIT
trap 'exit 2' HUP INT PIPE TERM

check_logs() { for node in $nodes; do # A crash fails the scenario, and so does a message that no pattern allows.
    message=$(tail -n +$(($(wc -l <$node.judged) + 1)) $node.log | tee -a $node.judged | awk '
        FILENAME ~ /allowed$/ { allowed[$0]; next } { text = $0; sub(/^[0-9][^|]*\|/, "", text) }
        /^TRAP: |\|PANIC:  |\|LOG:  [^:]*\) was terminated by signal/ { found = text; exit }
        text !~ /^(\t|(DETAIL|HINT|CONTEXT|STATEMENT):  )/ { if (found) exit; is_error = text ~ /^(ERROR|FATAL):  /
            if (is_error ? !/ scenario\|/ : text ~ /^(WARNING:  |LOG:  conflict detected)/) found = text }
        / \|STATEMENT:  |FATAL:  (terminating .* due to administrator command|connection to client lost)|WARNING:  terminating connection / { found = "" }
        is_error && tolower(text) ~ (excused ? "@LOST_PEER@|" : "") "@LOST_WORKER@" { found = "" }
        { for (pattern in allowed) if (tolower(text) ~ pattern) found = "" }
        END { printf "%s", found }' excused="$(cat $node.excused)" _.allowed $node.allowed -) || give_up "awk has failed"
    [ -z "$message" ] || fail "$node has logged $message"; done; }

allow() { check_logs; printf '%s\n' "$2" >>$1.allowed; }

disallow() { check_logs; grep -vxF -e "$2" $1.allowed >result; mv result $1.allowed; }

excuse() { check_logs; for node; do echo 1 >$node.excused; done; } # They may lose connections, and fail to make them.

end_excuses() { check_logs; for node in $nodes; do : >$node.excused; done; }

poll() { set -- $(($(date +%s) + timeout)) 0 "$@" # The deadline and the count are arguments, as polls nest and sh has no locals.
    until look "$@"; do [ "$(date +%s)" -le $1 ] || fail "timed out waiting for $3"; [ $(($2 % 8)) != 7 ] || check_logs
        eval "shift 2; set -- $1 $(($2 + 1)) \"\$@\""; sleep 0.02 2>/dev/null || sleep 1; done; }
look() { shift 3 && "$@"; }

query() { printf '%s\n' "$2" | PGAPPNAME=scenario $psql -h $work/$1.socket -v ON_ERROR_STOP=1 >result 2>&1 || fail "$(cat result)"; }

is_true() { query $1 "$2" && [ "$(cat result)" = t ]; }

await_true() { poll "$2" is_true $1 "$2"; }

skip_unless() { is_true $1 "$2" || { echo "skipped: needs $3"; exit 0; }; }

configure() { printf '%s\n' "$2" >>$1/postgresql.conf; }

start_node() { pg_ctl -s -w -t $timeout -D $1 -l $1.log -o "-k $work/$1.socket -h '' --log_line_prefix='%m %a|' --lc_messages=C" start || fail "$(tail $1.log)"; }

add_node() { nodes="$nodes $1"; mkdir $1.socket; touch $1.log $1.judged $1.allowed $1.excused; configure $1 "$2"
    eval "to_$1='host=$work/$1.socket port=5432 dbname=postgres user=postgres'"; start_node $1; }

create_node() { initdb -D $1 -N -A trust -U postgres -E UTF8 --locale=C $(initdb --help | sed -n 's/.*\(--wal-segsize\).*/\1=1/p') >result 2>&1 || give_up "$(cat result)"
    add_node $1 "$(printf '%s\n' wal_level=logical fsync=off restart_after_crash=off @SETTINGS@ "$2")"; }

create_standby() {
    query $3 "SELECT pg_create_physical_replication_slot('$1', true)"
    pg_basebackup -D $1 -d "host=$work/$3.socket application_name=$1" -R -S $1 -c fast >result 2>&1 || give_up "cannot create $1: $(cat result)"
    printf '%s\n' "$2" >>$1/postgresql.auto.conf; add_node $1 "$2"; }

reload_node() { query $1 "SELECT pg_conf_load_time()"; pg_ctl -s -D $1 reload; await_true $1 "SELECT pg_conf_load_time() > '$(cat result)'"; }

promote_node() { pg_ctl -s -w -t $timeout -D $1 promote || fail "$1 was not promoted"; }

stop_node() { [ $2 != fast ] || kill -s CONT $(cat $1.*.held 2>&-) 2>&-; check_logs # A crash waits five seconds for a held process.
    pg_ctl -s -w -t $timeout -D $1 -m $2 stop || fail "$1 did not stop"; kill $(cat $1:*.pid 2>&-) 2>&-; rm -f $1.*.held $1:*; }

try_hold() { query $1 "$3"; pids=$(cat result); [ -n "$pids" ] || return; echo $pids >$1.$2.held; kill -s STOP $pids
    sleep $((timeout / 30 + 1)) & limit=$! # One may have woken meanwhile, and be frozen at a lock that the second look needs.
    { (query $1 "$3"); kill $limit; } >/dev/null 2>&1 & second=$!
    ! wait $limit 2>/dev/null && [ "$(cat result)" = "$pids" ] || { kill -s CONT $pids; wait $second; false; }; }

hold() { poll "the $2 of $1 to rest" try_hold $1 $2 "$3"; }

release() { kill -s CONT $(cat $1.$2.held) 2>&-; rm $1.$2.held; }

send() { [ -p $1.in ] || { mkfifo $1.in; PGAPPNAME=scenario $psql -h $work/${1%:*}.socket <>$1.in >/dev/null 2>>$1.err & echo $! >$1.pid; }
    rm -f $1.done; printf '%s\n' "$2" >$1.sql; printf '%s\n' "\o $1.out" "\i $1.sql" "\o $1.count" "\qecho :ROW_COUNT" "\o $1.done" >$1.next; cat $1.next >$1.in; }

has_answered() { [ -f $1.done ] || ! kill -0 $(cat $1.pid) 2>&-; }

answer() { [ -z "$2" ] || send $1 "$2"; poll "a statement in $1" has_answered $1 # Each session is a psql that reads from a FIFO.
    error=$(sed -En '/^psql:[^ ]* (ERROR|FATAL|PANIC|error|fatal):/,$p' $1.err | sed '1s/^psql:[^ ]* //'); : >$1.err; [ -f $1.done ] || rm $1.in; }

run_sql() { answer $1 "$2"; [ -z "$error" ] || fail "a statement failed in $1: $error"; }

fails() { answer $1 "$2"; printf '%s\n' "$error" | grep . | grep -Eiq -e "$3" || fail "not the error $3 in $1: ${error:-none}"; }

gives() { run_sql $1 "$2"; rows=$(sed 's/[[:space:]]*$//; s/^$/(empty)/' $1.out)
    [ -s $1.out ] || rows=$(awk '{ for (n = 0; n < $1 + 0; n++) print "(empty)" }' $1.count) # psql prints no row that has no columns.
    [ "$rows" = "$3" ] || fail "$(printf 'wrong rows in %s. Expected:\n%s\nFound:\n%s' $1 "$3" "$rows")"; }

says_true() { run_sql $1 "$2;" && [ "$(cat $1.out)" = t ]; }

wait_until() { poll "$2" says_true $1 "$2"; }

is_waiting() { says_true $1:_0 "SELECT bool_or('$2' IN (lower(wait_event_type), lower(wait_event))) FROM pg_stat_activity a
    WHERE '$3' IN (pid::text, to_jsonb(a) ->> 'leader_pid')"; }

open_watcher() { is_waiting $1 lock 0; } # Later a lock on a catalog could keep a new session out.

is_blocked() { ! has_answered $1 || fail "a statement in $1 ended instead of blocking: $(cat $1.err)"; is_waiting ${1%:*} $2 $3; }

block() { run_sql $1 "SELECT pg_backend_pid();"; pid=$(cat $1.out); send $1 "$2"; poll "a statement in $1 to block" is_blocked $1 $3 $pid; }

has_logged() { seen=$(cat $1.seen 2>&-); at=$(tail -n +$((seen + 1)) $1.log | grep -Ein -e "$2" | sed 's/:.*//; q')
    [ -n "$at" ] && echo $((seen + at)) >$1.seen; }

wait_for_log() { poll "$1 to log $2" has_logged $1 "$2"; }

flush_wal() { query $1 "SELECT set_config('synchronous_commit', 'local', true), pg_logical_emit_message(true, 'subtap', '')"; }

end_of_wal() { query $1 "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END"; }

replay() { end_of_wal $2; await_true $1 "SELECT pg_last_wal_replay_lsn() >= '$(cat result)'"; }

note_workers() { query $1 "$2"; workers=$workers$(cat result); }

is_done() { is_true $1 "$2" || { [ -n "$stuck" ] && $stuck; }; }

catch_up() { # SUBSCRIBER sync|catchup|flush [WHICH [READY]], where the last two are conditions on a subscription
    query $1 "SELECT oid, substring(subconninfo FROM '(\w+)[.]socket'), subslotname FROM pg_subscription WHERE subenabled AND ${3:-true}
        AND current_setting('max_logical_replication_workers') <> '0'"; mv result links; subscriber=$1 found=$found$(cat links)
    while IFS='|' read -r oid source slot; do errors=; [ $2 = flush ] && position=flush_lsn || position=replay_lsn
        poll "the tables and the worker of $slot" is_done $1 "SELECT ${4:-true} AND ('$2' <> 'sync' OR coalesce((SELECT bool_and(srsubstate = 'r')
            AND to_jsonb(s) ->> 'subtwophasestate' IS DISTINCT FROM 'p' FROM pg_subscription_rel WHERE srsubid = s.oid HAVING count(*) > 0), true)) FROM pg_subscription s WHERE oid = $oid"
        end_of_wal ${source:=publisher}; poll "$slot to catch up" is_done $source "SELECT count(*) > 0 FROM pg_replication_slots JOIN pg_stat_replication
            ON pid = active_pid WHERE slot_name = '$slot' AND state = 'streaming' AND $position >= '$(cat result)'"; done <links; }

check_found() { [ -n "$found" ] || fail "no running node has such an enabled subscription"; found=; }

is_stuck() { count=$(grep -Ec ' \|(ERROR|FATAL):  ' $subscriber.log) # Any that is not allowed fails the scenario.
    [ $count -ge $((${errors:=$count} + 2)) ] || is_true $subscriber "SELECT NOT subenabled FROM pg_subscription WHERE oid = $oid"; }

end_sessions() { kill $(cat *.pid 2>&-) 2>&-; rm -f *.pid; stuck=is_stuck; }

same() { found=; for reader in $1 $2; do run_sql $reader "SELECT ROW(q.*)::text FROM ($3) q;"; sort $reader.out >$reader.rows; done
    diff $1.rows $2.rows >result || fail "the rows of $1 (<) and $2 (>) differ: $(echo; cat result)"; [ -s $1.rows ] || fail "$1 has no rows to compare with"; }

passed() { check_logs; echo "passed in $mode mode"; }
