-- Runs the files of examples/ and shows only their results.
\getenv srcdir PG_ABS_SRCDIR
\cd :srcdir
\set ECHO none
SET search_path = public;
SET client_min_messages = warning;
\echo == order_flow
\i examples/order_flow.sql
\echo == dead_letters
\i examples/dead_letters.sql
\echo == debounce
\i examples/debounce.sql
