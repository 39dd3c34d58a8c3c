# make test: the linters and the tests, in a sandbox.
# make installcheck: pg_regress and the isolation specs, against a running
# server that has the extension installed and preloaded.

TOUR = setup delay retry keys consume examples
SPECS = $(basename $(notdir $(wildcard test/specs/*.spec)))
TEST_OUTPUT ?= build/installcheck

.PHONY: test installcheck installcheck-tour installcheck-specs
test:
	PG_CONFIG='$(PG_CONFIG)' scripts/test

installcheck: installcheck-tour installcheck-specs

installcheck-tour:
	mkdir -p '$(TEST_OUTPUT)'
	$(pg_regress_installcheck) --outputdir='$(TEST_OUTPUT)/tour' \
		--dbname=$(CONTRIB_TESTDB) $(TOUR)

# The specs play the workers' part themselves.
installcheck-specs:
	mkdir -p '$(TEST_OUTPUT)'
	'$(bindir)/psql' --no-psqlrc --quiet --dbname=postgres --set=ON_ERROR_STOP=1 \
		-c 'SET client_min_messages = warning' \
		-c 'DROP DATABASE IF EXISTS $(ISOLATION_TESTDB)' \
		-c 'CREATE DATABASE $(ISOLATION_TESTDB) TEMPLATE template0' \
		-c 'ALTER DATABASE $(ISOLATION_TESTDB) SET retry_queue.run_workers = off' \
		-c 'ALTER DATABASE $(ISOLATION_TESTDB) SET search_path = public, retry_queue'
	$(pg_isolation_regress_installcheck) --inputdir=test --outputdir='$(TEST_OUTPUT)/specs' \
		--use-existing --dbname=$(ISOLATION_TESTDB) $(SPECS)
