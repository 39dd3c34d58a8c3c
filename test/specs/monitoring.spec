# An open drop_queue, as in a long migration, does not hold up monitoring.

setup
{
    CREATE EXTENSION retry_queue;
    SELECT FROM create_queue('dropped') a, create_queue('other') b;
}
teardown { DROP EXTENSION retry_queue; }

session owner
step drop     { BEGIN; SELECT FROM drop_queue('dropped'); }
step rollback { ROLLBACK; }

session monitor
step watch    { SELECT metrics() LIKE '%queue="other"%' AS metrics, EXISTS (SELECT FROM health()) AS health; }

permutation drop watch rollback
