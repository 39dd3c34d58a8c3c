#!/usr/bin/perl
#
# No role gains rights through the extension, and losing them harms no other.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

my $LET_ALICE_IN = 'GRANT EXECUTE ON FUNCTION create_queue, create_topic TO alice';

$node->scenario('handler-priv' => sub {
	my ($db) = @_;
	my $alice = $db->session(user => 'alice');

	$db->sql("$LET_ALICE_IN; CREATE TABLE secret ()");
	$alice->sql(
		q{CREATE TABLE seen (place text, who text);
		  CREATE FUNCTION note(place text) RETURNS boolean LANGUAGE sql AS
		  $$ INSERT INTO public.seen VALUES (place, current_user || '/' || session_user)
		     RETURNING true $$;
		  CREATE FUNCTION note_trigger() RETURNS trigger LANGUAGE plpgsql AS
		  $$ BEGIN RESET ROLE; PERFORM public.note('deferred trigger'); RETURN NULL; END $$;
		  CREATE TABLE watched ();
		  CREATE CONSTRAINT TRIGGER late AFTER INSERT ON watched DEFERRABLE INITIALLY DEFERRED
		      FOR EACH ROW EXECUTE FUNCTION note_trigger();
		  CREATE DOMAIN checked AS int CHECK (public.note('domain check'));
		  CREATE FUNCTION typed(n checked, other boolean DEFAULT public.note('argument default'))
		      RETURNS void LANGUAGE sql AS '';
		  SELECT create_queue('q', 'work', max_attempts => 1), create_queue('typed', 'typed')});

	# A superuser enqueues, which lends the handler nothing.
	$db->sql(
		q{SELECT enqueue('typed', '{"n": 1}'), enqueue('q', running(statement))
		    FROM (VALUES ($$SELECT note('handler')$$), ($$RESET ROLE; SELECT note('reset role')$$),
		                 ($$RESET SESSION AUTHORIZATION; SELECT note('reset session')$$),
		                 ('INSERT INTO watched DEFAULT VALUES')) v (statement)});
	$db->drain;
	$db->returns('SELECT count(DISTINCT place), array_agg(DISTINCT who) FROM seen',
		'6|{alice/alice}', 'her code runs as her, wherever it is called from');

	for my $statement (
		'TABLE secret', 'TABLE retry_queue.job', 'SET ROLE bob', 'SET SESSION AUTHORIZATION bob',
		'SET log_statement = none', 'SELECT activate()')
	{
		my $job = $alice->sql("SELECT enqueue('q', running('$statement'))");

		$db->eventually("SELECT fate($job)", 'dead 1 42501', "$statement is denied");
	}

	my $bob = $db->session(user => 'bob');

	$alice->sql(q{SELECT create_queue('pulled'), fill('pulled', 2), create_topic('t')});

	my ($job, $receipt) = split /\|/, $alice->sql(q{SELECT job_id, receipt FROM receive('pulled')});

	my @calls = (
		(map { "$_('pulled')" } qw(enqueue receive pause_queue resume_queue alter_queue drop_queue)),
		(map { "$_('pulled')" } qw(redrive replay subscribe unsubscribe wait_idle try_now dispatch)),
		(map { "$_('$receipt')" } qw(ack nack release extend_lease)),
		q{publish('t')}, q{drop_topic('t')}, q{grant_queue('pulled', 'bob', 'manage')},
		q{purge('pulled', 'ready')}, q{cancel_by_key('pulled', 'k')}, q{create_queue('mine')});

	$bob->refuses("SELECT $_", '42501', "an ungranted $_") for @calls;
	$bob->sqlstate("SELECT $_($job + 1)") for qw(cancel pause_job abort_job);
	$db->returns("SELECT fate($job), fate($job + 1)", 'running 1|ready 0', 'his calls changed nothing');
	$bob->returns('SELECT count(*) FROM jobs', 0, 'and he sees no job');
});

# Shadows every function and operator of pg_catalog that can be, and every
# table of the extension.  A shadow counts its use in a sequence and fails.
my $SHADOWS = q{
	CREATE SEQUENCE public.sprung;
	GRANT ALL ON public.sprung TO PUBLIC;
	DO $$
	DECLARE
	    f record;
	BEGIN
	    FOR f IN SELECT DISTINCT ON (proname, proargtypes) p.*, oprname, oprleft, oprright
	               FROM pg_proc p LEFT JOIN pg_operator o ON oprcode = p.oid AND oprkind = 'b'
	              WHERE pronamespace = 'pg_catalog'::regnamespace
	    LOOP
	        BEGIN
	            EXECUTE format(
	                'CREATE FUNCTION trap.%I(%s) RETURNS %s LANGUAGE plpgsql AS %L', f.proname,
	                oidvectortypes(f.proargtypes), f.prorettype::regtype,
	                'BEGIN PERFORM pg_catalog.nextval(''public.sprung''); RAISE ''trap''; END');
	            IF f.oprname IS NOT NULL THEN
	                EXECUTE format(
	                    'CREATE OPERATOR trap.%s (LEFTARG = %s, RIGHTARG = %s, FUNCTION = trap.%I)',
	                    f.oprname, f.oprleft::regtype, f.oprright::regtype, f.proname);
	            END IF;
	        EXCEPTION WHEN feature_not_supported OR invalid_function_definition THEN
	            NULL;
	        END;
	    END LOOP;
	END $$;
	GRANT USAGE ON SCHEMA trap TO PUBLIC};

my @WHOLE_API = (
	q{create_queue('q', 'public.work', max_attempts => 1), create_queue('p'), create_topic('t')},
	q{alter_queue('p', on_dead => 'q', retry_on => '{40}', reset => '{timeout}')},
	q{grant_queue('p', 'bob', 'manage'), revoke_queue('p', 'bob', 'manage')},
	q{grant_topic('t', 'bob', 'publish'), revoke_topic('t', 'bob', 'publish')},
	q{subscribe('p', 't'), publish('t'), publish_batch('t', '{1,2}'), unsubscribe('p', 't')},
	q{enqueue('p', key => 'k', unique_key => 'u', ordering_key => 'o'), enqueue_batch('p', '{1}')},
	q{ack(receipt) FROM receive('p')},
	q{nack(receipt, give_up => true) FROM receive('p')},
	q{extend_lease(receipt), release(receipt) FROM receive('p')},
	q{redrive('p', error_like => '%'), replay('p'), purge('p', 'done', error_like => 'x%')},
	q{pause_job(4), explain_job(4), resume_job(4), reschedule(4, priority => 2), envelope(4)},
	q{cancel(5), cancel_by_key('p', 'k'), abort_job(4), unschedule('none')},
	q{pause_queue('p'), explain_queue('p'), resume_queue('p'), health(), metrics()},
	(map { "* FROM retry_queue.$_" }
		  qw(jobs job_events dead_letters error_summary queues topics subscriptions schedules grants),
		qw(queue_stats workers)),
	q{drop_topic('t'), drop_queue('p', force => true)});

$node->scenario('definer-path' => sub {
	my ($db) = @_;
	my $alice = $db->session(user => 'alice');
	my $path = 'search_path = pg_temp, trap, pg_catalog, retry_queue';
	my @tables = $db->column(
		q{SELECT relname FROM pg_class
		   WHERE relnamespace = 'retry_queue'::regnamespace AND relkind = 'r'});
	my $shadow_tables = join ';',
	  map { "CREATE TEMP VIEW $_ AS SELECT pg_catalog.nextval('public.sprung')" } @tables,
	  qw(pg_class pg_roles pg_authid pg_namespace pg_proc pg_extension pg_stat_activity);

	$db->sql(
		q{DROP EXTENSION retry_queue CASCADE; DROP FUNCTION work;
		  CREATE FUNCTION work(jsonb) RETURNS void LANGUAGE sql AS '';
		  CREATE SCHEMA trap AUTHORIZATION alice});
	$alice->sql($SHADOWS);
	$db->sql("ALTER DATABASE app SET $path");
	$_->sql("$shadow_tables; SET $path") for $db, $alice;

	$db->accepts("CREATE EXTENSION retry_queue; $LET_ALICE_IN", 'the extension installs');
	$alice->accepts("SELECT $_", $_) for @WHOLE_API;
	$alice->returns(q{SELECT wait_idle('q')},
		't', 'a worker and the keeper ran');
	$db->returns('SELECT is_called FROM public.sprung', 'f', 'no shadow was used');
	$db->refuses('SELECT 1 + 1', 'P0001', 'though they are live');
});

$node->scenario('handler-gone' => sub {
	my ($db) = @_;
	my $define = sub {
		$db->sql(
			qq{CREATE OR REPLACE FUNCTION fickle(jsonb) RETURNS int LANGUAGE sql AS 'SELECT @_';
			   GRANT EXECUTE ON FUNCTION fickle TO PUBLIC});
	};
	my $next_job = sub {
		my ($expected, $name) = @_;
		my $job = $db->sql(q{SELECT enqueue('q') FROM enqueue('steady')});

		local $Test::Builder::Level = $Test::Builder::Level + 1;
		$db->eventually("SELECT concat_ws(' ', fate(id), result) FROM jobs WHERE id = $job",
			$expected, $name);
	};

	$db->sql('CREATE ROLE carol LOGIN');
	$define->(1);
	$db->sql(
		q{SELECT create_queue('q', 'fickle', owner => 'carol', backoff => fixed_backoff('1h')),
		         create_queue('steady', 'work')});
	$next_job->('done 1 1', 'the handler works');
	$define->(2);
	$next_job->('done 1 2', 'replaced code takes effect');
	$db->sql('REVOKE EXECUTE ON FUNCTION fickle FROM PUBLIC');
	$next_job->('ready 0', 'without the right to execute it, jobs wait uncharged');
	$db->sql('ALTER FUNCTION fickle RENAME TO renamed');
	$next_job->('ready 0', 'so they do after a rename');
	$db->returns(q{SELECT ok FROM health() WHERE check_name = 'handlers'}, 'f', 'health() says so');
	$define->(3);
	$next_job->('done 1 3', 'a new function of that name is found');
	$db->eventually(q{SELECT count(*) FROM jobs WHERE result = '3' AND attempts = 1}, 3, 'and runs those too');
	$db->sql('DROP FUNCTION fickle');
	$next_job->('ready 0', 'it can be dropped');

	$define->(4);
	$db->eventually(q{SELECT count(*) FROM jobs WHERE result = '4'}, 1, 'and made again');
	if ($db->sqlstate('DROP ROLE carol') eq '00000')
	{
		$db->sql('CREATE ROLE carol LOGIN');
		$next_job->('ready 0', 'the jobs of a dropped owner wait');
		$db->eventually(q{SELECT ok FROM health() WHERE check_name = 'owners'}, 'f',
			'health() says so');
	}
	else
	{
		like($db->error, qr/queue|depend/, 'an owner cannot be dropped');
		$next_job->('done 1 4', 'and goes on working');
	}
	$db->eventually('SELECT count(*) FROM effect', 7, 'the other queue never noticed');
	$db->sql(q{SELECT alter_queue('q', owner => 'alice')});
	$db->eventually(q{SELECT count(*) FROM jobs WHERE result = '4'}, 2, 'a new owner takes over');
});

done_testing();
