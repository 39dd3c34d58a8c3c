-- retry_queue.tenant: the tenant of a job that names none.

CREATE FUNCTION beget(payload jsonb) RETURNS void LANGUAGE sql AS $$
    SELECT enqueue('q', key => payload #>> '{}')
$$;
CREATE FUNCTION tenants_of(wanted text) RETURNS text[] LANGUAGE sql AS $$
    SELECT array_agg(tenant ORDER BY id) FROM jobs WHERE key = wanted
$$;
SELECT create_queue('q'), create_queue('parents', 'beget'), create_queue('pulled'), create_topic('t');
SELECT subscribe('q', 't');
SELECT enqueue('parents', '"orphan"'), enqueue('parents', '"heir"', tenant => 'bo');

SET retry_queue.tenant = 'o''hara é';
SELECT enqueue('q', key => 'one'), enqueue('q', key => 'one', tenant => 'bo');
SELECT is(tenants_of('one'), '{o''hara é,bo}', 'enqueue takes the setting unless it names a tenant');
SELECT enqueue_batch('q', '{1, 2, 3}', keys => '{many, many, many}', tenants => '{NULL, bo, NULL}');
SELECT is(tenants_of('many'), '{o''hara é,bo,o''hara é}', 'so does each job of a batch');
SELECT publish('t', key => 'published');
SELECT is(tenants_of('published'), '{o''hara é}', 'and publish');
SELECT drain('parents');
SELECT is(tenants_of('orphan') || tenants_of('heir'), '{NULL,bo}', 'a handler hands on its own tenant, or none');
SELECT schedule('s', '@daily', 'q', key => 'ticked');
SELECT run_schedule('s');
SELECT is(tenants_of('ticked'), '{NULL}', 'a schedule takes it neither when it is made nor when it runs');

SELECT set_config('retry_queue.tenant', repeat('x', 1025), false) IS NULL;
SELECT refuses($$enqueue('q')$$, '54000', 'retry_queue.tenant');
SELECT lives_ok($$SELECT run_schedule('s')$$, 'which is nothing to a schedule');
SET retry_queue.tenant = '';
SELECT enqueue('q', key => 'empty');
SELECT is(tenants_of('empty'), '{NULL}', 'the empty string is no tenant');

-- Pull consumers
SELECT enqueue('pulled', tenant => 'acme');
CREATE TABLE received AS SELECT settings FROM receive('pulled');
SELECT is(settings, '{"retry_queue.tenant": "acme"}', 'a received job''s settings hold its tenant') FROM received;
DO $$
DECLARE
    former jsonb := apply_settings(settings) FROM received;
BEGIN
    PERFORM enqueue('q', key => 'child');
    PERFORM apply_settings(former);
    PERFORM enqueue('q', key => 'child');
    PERFORM apply_settings(settings), apply_settings(next), enqueue('q', key => 'next')
       FROM received, unnest('{NULL, "{}"}'::jsonb[]) next;
END
$$;
SELECT is(tenants_of('child'), '{acme,NULL}', 'apply_settings hands it on, and takes it back');
SELECT is(tenants_of('next'), '{NULL,NULL}', 'a job that has none does not get that of the one before');
SELECT refuses($$alter_queue('q', carry_settings => '{retry_queue.tenant}')$$, '22023', 'carry_settings');
