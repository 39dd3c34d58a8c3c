-- The queue of relay.ini.  The role "relay" must exist.

CREATE EXTENSION IF NOT EXISTS retry_queue;

-- The queue decides how often, and how far apart, requests are tried.
SELECT retry_queue.create_queue('partner_hooks',
    max_attempts => 8,
    backoff => retry_queue.stepped_backoff('{5s,5min,30min,2h,5h,10h}', jitter => 0.2),
    rate_limit => 100);
SELECT retry_queue.grant_queue('partner_hooks', 'relay', 'consume');
