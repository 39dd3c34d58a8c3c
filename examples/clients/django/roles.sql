-- Run once, by a superuser, with psql.
CREATE ROLE shop_owner LOGIN CREATEDB;  -- runs migrations and tests; handlers run as it
CREATE ROLE shop_web LOGIN;             -- serves requests

-- Only a superuser can create the extension, so Django copies its test database from this one.
CREATE DATABASE shop_template IS_TEMPLATE true;
\connect shop_template
CREATE EXTENSION retry_queue;
GRANT EXECUTE ON FUNCTION retry_queue.create_queue TO shop_owner;

\connect postgres
CREATE DATABASE shop TEMPLATE shop_template OWNER shop_owner;
