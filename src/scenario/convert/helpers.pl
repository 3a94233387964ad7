use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);
# Run with SUBTAP_MODE=sync to make the subscriptions commit synchronously.
my %value = (commit => ($ENV{SUBTAP_MODE} // '') eq 'sync' ? 'local' : 'off', workers => '');
my (%node, %session, %judged, %seen, %allowed, %excused, %held, $line, $found, $may_be_stuck);
$PostgreSQL::Test::Utils::timeout_default = @TIMEOUT@;
@ENV{qw(LC_ALL PGUSER PGCLIENTENCODING PGCONNECT_TIMEOUT)} = (qw(C postgres UTF8), @TIMEOUT@);
END { kill 'CONT', map { @$_ } map { values %$_ } values %held; }

# The scenario ends at its first failure.
sub give_up
{
	fail("line $line of the scenario: $_[0]");
	$_->stop('immediate', fail_ok => 1) for values %node;
	done_testing();
	exit 1;
}

# A crash fails the scenario, and so does a message that no pattern allows.
sub check_logs
{
	for my $name (sort keys %node)
	{
		my ($text) = slurp_file($node{$name}->logfile, $judged{$name} //= 0) =~ /\A(.*\n|)/s;
		$judged{$name} += length $text;
		for (split /\n(?!\t|[^\n|]*\|(?:DETAIL|HINT|CONTEXT|STATEMENT):  )/, $text)
		{
			my $message = s/^\d[^|\n]*\|//gmr =~ s/\nSTATEMENT:  .*//sr;
			give_up("$name has crashed: $message")
			  if $message =~ /\A(?:TRAP: |PANIC:  |LOG:  [^:\n]*\) was terminated by signal)/;
			my $is_error = $message =~ /\A(?:ERROR|FATAL):  /;
			# The error of a session, or of its parallel worker, is judged as its statement's result.
			next if $is_error ? /\A[^|]* \Q$ENV{PGAPPNAME}\E\|| \|STATEMENT:  / : $message !~ /\A(?:WARNING:  |LOG:  conflict detected)/;
			next if $message =~ /FATAL:  (?:terminating .* due to administrator command|connection to client lost)|WARNING:  terminating connection /;
			next if $is_error && $message =~ /@LOST_WORKER@/;
			next if $is_error && $excused{$name} && $message =~ /@LOST_PEER@/;
			give_up("$name has logged $message")
			  unless grep { $message =~ $_ } map { @{ $allowed{$_} // [] } } '_', $name;
		}
	}
}

sub allow
{
	check_logs();
	push @{ $allowed{ $_[0] } }, $_[1];
}

sub disallow
{
	my ($name, $pattern) = @_;
	check_logs();
	$allowed{$name} = [ grep { $_ ne $pattern } @{ $allowed{$name} } ];
}

# These nodes may lose connections, and fail to make them.
sub excuse
{
	check_logs();
	$excused{$_} = 1 for @_;
}

sub end_excuses
{
	check_logs();
	%excused = ();
}

sub poll
{
	my ($what, $is_done) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	until ($is_done->())
	{
		check_logs();
		give_up("timed out waiting for $what") if time > $deadline;
		usleep(20_000);
	}
}

sub query
{
	my ($status, $rows, $error) = $node{ $_[0] }->psql('postgres', $_[1]);
	return $rows unless $status;
	check_logs();
	give_up($error);
}

sub await_true
{
	my ($name, $sql) = @_;
	poll($sql, sub { query($name, $sql) eq 't' });
}

sub skip_unless
{
	plan skip_all => "needs $_[2]" unless query($_[0], $_[1]) eq 't';
}

sub configure
{
	$node{ $_[0] }->append_conf('postgresql.conf', $_[1]);
}

sub start_node
{
	$node{ $_[0] }->start;
}

sub add_node
{
	my ($name, $settings) = @_;
	$value{"to_$name"} = $node{$name}->connstr . ' dbname=postgres user=postgres';
	symlink File::Spec->rel2abs($node{$name}->logfile), $node{$name}->data_dir . '.log';
	configure($name, "log_line_prefix = '%m %a|'\n$settings");
	start_node($name);
}

sub create_node
{
	my ($name, $settings) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);
	$node->init(allows_streaming => 'logical', extra => [qw(-U postgres -E UTF8 --locale=C --wal-segsize=1)]);
	$node{$name} = $node;
	add_node($name, <<'END' . $settings);
wal_log_hints = off
@SETTINGS@
END
}

sub create_standby
{
	my ($name, $settings, $primary) = @_;
	query($primary, "SELECT pg_create_physical_replication_slot('$name', true)");
	$node{$primary}->backup($name);
	$node{$name} = PostgreSQL::Test::Cluster->new($name);
	$node{$name}->init_from_backup($node{$primary}, $name, has_streaming => 1);
	add_node($name, "primary_slot_name = $name\nprimary_conninfo = '$value{qq(to_$primary)} application_name=$name'\n$settings");
}

sub reload_node
{
	my ($name) = @_;
	my $before = query($name, 'SELECT pg_conf_load_time()');
	$node{$name}->reload;
	await_true($name, "SELECT pg_conf_load_time() > '$before'");
}

sub promote_node
{
	$node{ $_[0] }->promote;
}

sub close_sessions
{
	delete($session{$_})->{run}->kill_kill for grep { /^$_[0]:/ } keys %session;
}

# A crash waits five seconds for a held process.
sub stop_node
{
	my ($name, $mode) = @_;
	my @pids = map { @$_ } values %{ delete $held{$name} // {} };
	kill 'CONT', @pids if $mode eq 'fast';
	check_logs();
	$node{$name}->stop($mode, fail_ok => 1) or give_up("$name did not stop");
	close_sessions($name);
}

# The query gives the processes only while all of them rest.
sub hold
{
	my ($name, $process, $sql) = @_;
	poll("the $process of $name to rest", sub {
		my $pids = query($name, $sql) or return 0;
		kill 'STOP', @{ $held{$name}{$process} = [ split ' ', $pids ] };
		# One may have woken meanwhile, and be frozen at a lock that the second look needs.
		my $is_frozen = 1;
		local $SIG{ALRM} = sub { $is_frozen = 0; kill 'CONT', split ' ', $pids };
		alarm 1 + int($PostgreSQL::Test::Utils::timeout_default / 30);
		my $again = query($name, $sql);
		alarm 0;
		return 1 if $is_frozen && $again eq $pids;
		kill 'CONT', @{ delete $held{$name}{$process} };
		return 0;
	});
}

sub release
{
	kill 'CONT', @{ delete $held{ $_[0] }{ $_[1] } };
}

# Each session is a psql that keeps its state, and goes on after an error.
sub send_sql
{
	my ($name, $sql) = @_;
	my $session = $session{$name} //= $node{ $name =~ s/:.*//r }->background_psql(
		'postgres',
		on_error_stop => 0,
		extra_params => [ '-P', 'null=NULL', '-v', 'VERBOSITY=verbose' ]);
	# Each wait has a deadline of its own.
	$session->{timeout}->reset;
	@$session{qw(stdout stderr)} = ('', '');
	$session->{stdin} .= "$sql\n\\echo answered :ROW_COUNT\n\\warn answered\n";
	eval { $session->{run}->pump_nb while length $session->{stdin} and $session->{run}->pumpable };
}

sub has_answered
{
	my $session = $session{ $_[0] };
	eval { $session->{run}->pump_nb };
	return !$session->{run}->pumpable || 2 == grep { /^answered.*\n\z/m } @$session{qw(stdout stderr)};
}

# The error, the rows and their number. With no SQL, they are those of the statement that blocked.
sub answer
{
	my ($name, $sql) = @_;
	send_sql($name, $sql) if $sql ne '';
	poll("a statement in $name", sub { usleep(1000) for grep { !has_answered($name) } 1 .. 20; has_answered($name) });
	my ($error) = $session{$name}{stderr} =~ /((?:ERROR|FATAL|PANIC|error):  ?.*)/s;
	my ($rows, $count) = $session{$name}{stdout} =~ /\A(.*)^answered (\d+)\n\z/ms;
	delete $session{$name} unless defined $rows;
	return ($error, $rows, $count);
}

sub run_sql
{
	my ($error, @result) = answer(@_);
	give_up("a statement failed in $_[0]: $error") if defined $error;
	return @result;
}

sub fails
{
	my ($name, $sql, $pattern) = @_;
	my ($error) = answer($name, $sql);
	give_up("a statement that should fail succeeded in $name") unless defined $error;
	like($error, $pattern, "error at line $line") or give_up("not that error in $name");
}

sub gives
{
	my ($name, $sql, $expected) = @_;
	my ($rows, $count) = run_sql($name, $sql);
	# psql prints no row that has no columns.
	my @lines = $rows eq '' ? ('') x $count : map { s/\s+$//r } $rows =~ /^(.*)\n/mg;
	is(join("\n", map { $_ eq '' ? '(empty)' : $_ } @lines), $expected, "rows at line $line")
	  or give_up("wrong rows in $name");
}

sub wait_until
{
	my ($name, $sql) = @_;
	poll($sql, sub { (run_sql($name, "$sql;"))[0] eq "t\n" });
}

sub is_waiting
{
	my ($name, $event, $pid) = @_;
	return "t\n" eq (run_sql("$name:_0",
		"SELECT bool_or('$event' IN (lower(wait_event_type), lower(wait_event))) FROM pg_stat_activity a
		 WHERE '$pid' IN (pid::text, to_jsonb(a) ->> 'leader_pid');"))[0];
}

# Later a lock on a catalog could keep a new session out.
sub open_watcher
{
	is_waiting($_[0], 'lock', 0);
}

# Sends a statement, and waits until it shows a wait event or a type of them.
sub block
{
	my ($name, $sql, $event) = @_;
	my $pid = 0 + (run_sql($name, 'SELECT pg_backend_pid();'))[0];
	send_sql($name, $sql);
	poll("a statement in $name to block", sub {
		give_up("a statement in $name ended instead of blocking: $session{$name}{stderr}") if has_answered($name);
		return is_waiting($name =~ s/:.*//r, $event, $pid);
	});
}

# Waits for a match after the node's previous one.
sub wait_for_log
{
	my ($name, $pattern) = @_;
	poll("$name to log $pattern",
		sub { slurp_file($node{$name}->logfile, $seen{$name} //= 0) =~ $pattern and $seen{$name} += $+[0] });
}

sub flush_wal
{
	query($_[0], "SELECT set_config('synchronous_commit', 'local', true), pg_logical_emit_message(true, 'subtap', '')");
}

sub end_of_wal
{
	return query($_[0], 'SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END');
}

sub replay
{
	await_true($_[0], "SELECT pg_last_wal_replay_lsn() >= '${\ end_of_wal($_[1])}'");
}

sub note_workers
{
	$value{workers} .= query(@_);
}

# The last two are conditions on a subscription: which to wait for, and when its worker is current.
sub catch_up
{
	my ($name, $progress, $which, $is_current) = (@_, 'true', 'true');
	my $position = $progress eq 'flush' ? 'flush_lsn' : 'replay_lsn';
	my $errors = sub { scalar(() = slurp_file($node{$name}->logfile) =~ / \|(?:ERROR|FATAL):  /g) };
	my $links = query($name,
		"SELECT oid, subslotname, substring(subconninfo FROM 'port=([0-9]+)') FROM pg_subscription
		 WHERE subenabled AND $which AND current_setting('max_logical_replication_workers') <> '0'");
	for my $link (split /\n/, $links)
	{
		my ($oid, $slot, $port) = split /\|/, $link;
		my ($source) = grep { $port ? $node{$_}->port == $port : $_ eq 'publisher' } keys %node;
		my $before = $errors->();
		# Any error that is not allowed fails the scenario.
		my $is_stuck = sub {
			$may_be_stuck && ($errors->() >= $before + 2
				|| query($name, "SELECT subenabled FROM pg_subscription WHERE oid = $oid") ne 't');
		};
		my $ready = "SELECT $is_current AND ('$progress' <> 'sync' OR coalesce((SELECT bool_and(srsubstate = 'r')
			AND to_jsonb(s) ->> 'subtwophasestate' IS DISTINCT FROM 'p' FROM pg_subscription_rel
			WHERE srsubid = s.oid HAVING count(*) > 0), true)) FROM pg_subscription s WHERE oid = $oid";
		poll("the tables and the worker of $slot", sub { query($name, $ready) eq 't' || $is_stuck->() });
		my $level = "SELECT count(*) > 0 FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
			WHERE slot_name = '$slot' AND state = 'streaming' AND $position >= '${\ end_of_wal($source)}'";
		poll("$slot to catch up", sub { query($source, $level) eq 't' || $is_stuck->() });
		$found = 1;
	}
}

sub check_found
{
	give_up('no running node has such an enabled subscription') unless $found;
	$found = 0;
}

sub end_sessions
{
	close_sessions('.*');
	$may_be_stuck = 1;
}

sub same
{
	my ($source, $copy, $sql) = @_;
	my ($expected, $rows) =
	  map { join "\n", sort split /\n/, (run_sql($_, "SELECT ROW(q.*)::text FROM ($sql) q;"))[0] } $source, $copy;
	is($rows, $expected, "$copy has the rows of $source") or give_up('the rows differ');
	give_up("$source has no rows to compare with") if $expected eq '';
	$found = 0;
}

sub passed
{
	check_logs();
	pass('the scenario has run to its end');
	$_->{run}->kill_kill for values %session;
	done_testing();
}
