-- A line of text for everything the extension consists of, free of OIDs, so
-- that two installations are alike exactly when their lines are.
WITH member AS (
    SELECT classid, objid, pg_describe_object(classid, objid, 0) AS name
      FROM pg_depend
     WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'retry_queue')
), relation AS (
    SELECT name, c.*
      FROM member
      JOIN pg_class c ON (classid, objid) = (c.tableoid, c.oid)
        OR (classid, objid) = ('pg_type'::regclass, c.reltype) AND relkind = 'c'
), line (text) AS (
    SELECT concat_ws(' ', name, (SELECT description FROM pg_description
                                  WHERE (classoid, objoid, objsubid) = (classid, objid, 0)))
      FROM member
    UNION ALL
    SELECT concat_ws(' ', name, pg_get_functiondef(p.oid), proacl)
      FROM member JOIN pg_proc p ON (classid, objid) = (p.tableoid, p.oid)
    UNION ALL
    SELECT concat_ws(' ', name, typlen, typbyval, typalign, typstorage, typinput, typoutput,
                     typreceive, typsend)
      FROM member JOIN pg_type t ON (classid, objid) = (t.tableoid, t.oid)
    UNION ALL
    SELECT concat_ws(' ', name, relpersistence, relreplident, reloptions, relacl, pg_get_viewdef(oid),
                     (SELECT t.reloptions FROM pg_class t WHERE t.oid = r.reltoastrelid),
                     (SELECT 'dumped' FROM pg_extension WHERE r.oid = ANY (extconfig)))
      FROM relation r
    UNION ALL
    -- The library reads columns by number, so a dropped column is a difference.
    SELECT concat_ws(' ', name, attnum, attname, format_type(atttypid, atttypmod), attnotnull,
                     attcollation::regcollation, attstorage, attcompression, attstattarget,
                     attndims, attacl,
                     pg_get_expr(adbin, adrelid))
      FROM relation r
      JOIN pg_attribute ON attrelid = r.oid AND attnum > 0
      LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    UNION ALL
    SELECT pg_get_indexdef(indexrelid) FROM relation JOIN pg_index ON indrelid = oid
    UNION ALL
    SELECT concat_ws(' ', name, pg_get_constraintdef(c.oid))
      FROM relation r JOIN pg_constraint c ON conrelid = r.oid
    UNION ALL
    SELECT concat_ws(' ', pg_get_triggerdef(t.oid), tgenabled)
      FROM relation r JOIN pg_trigger t ON tgrelid = r.oid
    UNION ALL
    SELECT pg_get_ruledef(w.oid) FROM relation r JOIN pg_rewrite w ON ev_class = r.oid
    UNION ALL
    SELECT concat_ws(' ', pg_describe_object(d.classid, d.objid, d.objsubid), 'needs',
                     pg_describe_object(d.refclassid, d.refobjid, d.refobjsubid))
      FROM member JOIN pg_depend d USING (classid, objid)
    UNION ALL
    SELECT concat_ws(' ', name, seqtypid::regtype, seqincrement, seqcache)
      FROM relation JOIN pg_sequence ON seqrelid = oid
)
SELECT translate(text, E'\n', ' ') FROM line ORDER BY 1
