-- As much of Citus as cluster_setup calls, for a coordinator without other nodes.

SET allow_system_table_mods = on;
CREATE EXTENSION tsm_system_rows;
UPDATE pg_extension SET extname = 'citus' WHERE extname = 'tsm_system_rows';

CREATE TABLE orders (shop bigint);
CREATE TABLE pg_catalog.pg_dist_local_group AS SELECT 0 AS groupid;
CREATE TABLE pg_catalog.pg_dist_partition AS
SELECT 'orders'::regclass AS logicalrelid, 'h' AS partmethod, 'shop' AS partkey;
CREATE TABLE pg_catalog.pg_dist_placement AS SELECT 0 AS groupid, 1 AS shardid;
CREATE TABLE distributed (function oid);

CREATE FUNCTION pg_catalog.column_to_column_name(regclass, text) RETURNS text RETURN $2;
CREATE FUNCTION pg_catalog.get_shard_id_for_distribution_column(regclass, bigint) RETURNS int RETURN 1;
CREATE FUNCTION pg_catalog.create_reference_table(regclass) RETURNS int RETURN 0;
CREATE FUNCTION pg_catalog.create_distributed_table(regclass, text, colocate_with text)
    RETURNS int RETURN 0;
CREATE FUNCTION pg_catalog.create_distributed_function(
    regprocedure, text, text, force_delegation boolean) RETURNS void
    LANGUAGE sql AS 'INSERT INTO public.distributed VALUES ($1)';

SELECT retry_queue.cluster_setup('orders');
