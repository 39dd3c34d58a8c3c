-- The tests in this directory are also a tour of the interface.  With the workers
-- off, a job runs only in dispatch, so the output is always the same.
CREATE EXTENSION retry_queue;
ALTER DATABASE :"DBNAME" SET retry_queue.run_workers = off;
ALTER DATABASE :"DBNAME" SET search_path = public, retry_queue;
