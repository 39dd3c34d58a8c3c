-- The statements that the tests of the server ask for.

-- read: echo
SELECT $1;

-- read: whoami
SELECT jsonb_build_object('role', current_user, 'database', current_database(), 'pid', pg_backend_pid());

-- read: setting
SELECT to_jsonb(current_setting($1->>'name'));

-- read: nothing
SELECT $1 WHERE false;

-- read: two_rows
SELECT to_jsonb(n) FROM generate_series(1, 2) n;

-- read: letters
SELECT to_json(repeat('x', ($1->>'count')::int));

-- read: notes
SELECT coalesce(jsonb_agg(note ORDER BY note), '[]') FROM public.notes;

-- Both of these wait for as long as a test holds advisory lock 1.
-- read: wait
SELECT to_jsonb(true) FROM pg_advisory_xact_lock_shared(1);

-- write: wait_and_note
INSERT INTO public.notes SELECT $1->>'note' FROM pg_advisory_xact_lock_shared(1) RETURNING to_jsonb(note);

-- write: note
INSERT INTO public.notes VALUES ($1->>'note') RETURNING to_jsonb(note);

-- read: mislabelled
INSERT INTO public.notes VALUES ('never') RETURNING to_jsonb(note);

-- write: pause
SELECT to_jsonb(true) FROM retry_queue.pause_queue($1->>'queue');
