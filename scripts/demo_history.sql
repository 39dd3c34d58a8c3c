-- Makes up a month of figures for every queue, so that charts have something to
-- show.  Nothing public can write the past, so this writes a private table:
-- never run it on a real database.
--
-- Traffic follows the time of day, 20 hours ago there was an outage, and
-- half an hour ago a smaller one.  The
-- periods are those that src/policy/periods.c would have left.

INSERT INTO retry_queue.sample (at, queue_id, minutes, enqueued, done, failed, died, cancelled, expired,
                                scheduled, ready, blocked, running, retrying, paused, dead, suspended,
                                oldest_due, waits, runs)
WITH span (minutes, since, until) AS (
    SELECT minutes, date_bin(make_interval(mins => coarser), now() - oldest, '2000-01-01 Z'),
           date_bin(make_interval(mins => minutes), now() - newest, '2000-01-01 Z')
      FROM (VALUES (1, 10, interval '3 hours', interval '0'), (10, 60, '26 hours', '3 hours'),
                   (60, 360, '192 hours', '26 hours'), (360, 360, '720 hours', '192 hours'))
           v (minutes, coarser, oldest, newest)
), period AS (
    SELECT at, minutes, q.id AS queue_id, 14 + q.id % 9 AS bucket,
           (minutes * (60 + q.id % 5 * 25) * (0.85 + 0.3 * random()) *
            (1 + 0.6 * sin(2 * pi() * extract(epoch FROM at - now()) / 86400)))::int AS jobs,
           exp(-least((extract(epoch FROM now() - at) / 3600 - 20) ^ 2, 50))::float8 +
               0.3 * exp(-least((extract(epoch FROM now() - at) / 360 - 5) ^ 2, 50))::float8 AS outage
      FROM span, retry_queue.queue q,
           generate_series(since, until - make_interval(mins => minutes), make_interval(mins => minutes)) at
)
SELECT at, queue_id, minutes, jobs, jobs * (1 - 0.7 * outage), jobs * (0.03 * random() + outage),
       jobs * 0.03 * outage, jobs / 500, 0,
       0, 6 * random() + 2500 * outage, 0, 2 * random(), 3 * random() + 400 * outage, 0, 0, 0,
       at + make_interval(mins => minutes, secs => -random() - 900 * outage),
       format('[%s:%s]={%s,%s,%s,%s,%s}', w, w + 4, 30 * random(), 40, 20 * random(), 6 * random(), 2)::real[],
       format('[%s:%s]={%s,%s,%s,%s}', bucket, bucket + 3, 50 * random(), 40, 9 * random(), 2)::real[]
  FROM period, LATERAL (SELECT 19 + (30 * outage)::int) waiting (w);
