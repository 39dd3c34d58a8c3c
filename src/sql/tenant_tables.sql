--
-- The tables of tenants.  Their columns are in src/store/tenant_tables.h.
--

CREATE FUNCTION tenant_id(tenant text) RETURNS bigint
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_tenant_id';
COMMENT ON FUNCTION tenant_id IS 'internal: the hash by which indexes know a tenant';

CREATE INDEX job_tenant ON job (queue_id, tenant_id(tenant), lane, claim_at, id)
    WITH (deduplicate_items = off) WHERE tenant IS NOT NULL;

CREATE TABLE tenant_override (
    @{tenant_override: %declaration},
    PRIMARY KEY (queue_id, tenant)
) USING heap;
CREATE INDEX tenant_override_id ON tenant_override (queue_id, tenant_id(tenant));

CREATE TABLE tenant_pause (
    @{tenant_pause: %declaration}
) USING heap;
CREATE INDEX tenant_pause_id ON tenant_pause (queue_id, tenant_id(tenant));

-- Anyone can see the planner's estimates, which would tell of others' tenants.
ALTER TABLE tenant_override ALTER tenant SET STATISTICS 0;
ALTER TABLE tenant_pause REPLICA IDENTITY FULL,
    ALTER tenant SET STATISTICS 0, ALTER reason SET STATISTICS 0;
-- Updates run this too.
ALTER TABLE event ALTER tenant SET STATISTICS 0;

SELECT pg_extension_config_dump('tenant_override', '');
SELECT pg_extension_config_dump('tenant_pause', '');
