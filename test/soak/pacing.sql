-- When the campaign's producers hold back.  They all do, since one that went on
-- could starve the jobs of a lower priority.

CREATE FUNCTION is_backed_up() RETURNS boolean
    RETURN (SELECT sum(ready + blocked + scheduled + retrying) FROM queue_stats) > 20000;
