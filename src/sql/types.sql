--
-- backoff: how long a job waits after each failure
--

CREATE TYPE backoff;

CREATE FUNCTION backoff_in(cstring) RETURNS backoff
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_backoff_in';
CREATE FUNCTION backoff_out(backoff) RETURNS cstring
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_backoff_out';
CREATE FUNCTION backoff_recv(internal) RETURNS backoff
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_receive_as_text';
CREATE FUNCTION backoff_send(backoff) RETURNS bytea
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_send_as_text';

CREATE TYPE backoff (
    INPUT = backoff_in, OUTPUT = backoff_out, RECEIVE = backoff_recv, SEND = backoff_send,
    ALIGNMENT = double);

COMMENT ON TYPE backoff IS 'how long a job waits after each failure';
COMMENT ON FUNCTION backoff_in IS 'internal: reads a backoff from text';
COMMENT ON FUNCTION backoff_out IS 'internal: writes a backoff as text';
COMMENT ON FUNCTION backoff_recv IS 'internal: reads a backoff from its binary form';
COMMENT ON FUNCTION backoff_send IS 'internal: writes a backoff in its binary form';

CREATE FUNCTION fixed_backoff(delay interval, jitter float8 DEFAULT NULL)
    RETURNS backoff
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_fixed_backoff';
COMMENT ON FUNCTION fixed_backoff IS 'the same wait after every failure';

CREATE FUNCTION linear_backoff(
    delay interval, max_delay interval DEFAULT NULL, jitter float8 DEFAULT NULL)
    RETURNS backoff
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_linear_backoff';
COMMENT ON FUNCTION linear_backoff IS 'a wait that grows by delay with each failure';

CREATE FUNCTION exponential_backoff(
    delay interval, multiplier float8 DEFAULT NULL, max_delay interval DEFAULT NULL,
    jitter float8 DEFAULT NULL)
    RETURNS backoff
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_exponential_backoff';
COMMENT ON FUNCTION exponential_backoff IS
    'a wait that is multiplied (by 2) with each failure, up to max_delay (1 hour)';

CREATE FUNCTION stepped_backoff(delays interval[], jitter float8 DEFAULT NULL)
    RETURNS backoff
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_stepped_backoff';
COMMENT ON FUNCTION stepped_backoff IS 'the given waits in turn; the last one repeats';

CREATE FUNCTION backoff_delay(backoff backoff, failures int) RETURNS interval
    LANGUAGE c PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_backoff_delay';
COMMENT ON FUNCTION backoff_delay IS 'the wait after that many failures, jitter included';

--
-- role_ref: like regrole, but a dropped role is dumped as "none" and not as a
-- number that another cluster may have given to someone else
--

CREATE TYPE role_ref;

CREATE FUNCTION role_ref_in(cstring) RETURNS role_ref
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_role_ref_in';
CREATE FUNCTION role_ref_out(role_ref) RETURNS cstring
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_role_ref_out';
CREATE FUNCTION role_ref_recv(internal) RETURNS role_ref
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_receive_as_text';
CREATE FUNCTION role_ref_send(role_ref) RETURNS bytea
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_send_as_text';

CREATE TYPE role_ref (
    INPUT = role_ref_in, OUTPUT = role_ref_out, RECEIVE = role_ref_recv, SEND = role_ref_send,
    LIKE = pg_catalog.oid);
CREATE CAST (role_ref AS pg_catalog.oid) WITHOUT FUNCTION AS IMPLICIT;
CREATE CAST (pg_catalog.oid AS role_ref) WITHOUT FUNCTION AS ASSIGNMENT;

COMMENT ON TYPE role_ref IS 'internal: a role, "public", or "none" once the role is dropped';
COMMENT ON FUNCTION role_ref_in IS 'internal: reads a role_ref from text';
COMMENT ON FUNCTION role_ref_out IS 'internal: writes a role_ref as text';
COMMENT ON FUNCTION role_ref_recv IS 'internal: reads a role_ref from its binary form';
COMMENT ON FUNCTION role_ref_send IS 'internal: writes a role_ref in its binary form';

--
-- job_pack: the rows of finished jobs; see src/store/pack.c
--

CREATE TYPE job_pack;

CREATE FUNCTION job_pack_in(cstring) RETURNS job_pack
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_job_pack_in';
CREATE FUNCTION job_pack_out(job_pack) RETURNS cstring
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_job_pack_out';
CREATE FUNCTION job_pack_recv(internal) RETURNS job_pack
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_receive_as_text';
CREATE FUNCTION job_pack_send(job_pack) RETURNS bytea
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_send_as_text';

CREATE TYPE job_pack (
    INPUT = job_pack_in, OUTPUT = job_pack_out, RECEIVE = job_pack_recv, SEND = job_pack_send,
    ALIGNMENT = double, STORAGE = extended);

COMMENT ON TYPE job_pack IS 'internal: the rows of jobs that finished together';
COMMENT ON FUNCTION job_pack_in IS 'internal: reads a job_pack from text';
COMMENT ON FUNCTION job_pack_out IS 'internal: writes a job_pack as text';
COMMENT ON FUNCTION job_pack_recv IS 'internal: reads a job_pack from its binary form';
COMMENT ON FUNCTION job_pack_send IS 'internal: writes a job_pack in its binary form';

