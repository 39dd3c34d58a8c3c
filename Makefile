EXTENSION = retry_queue
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(EXTENSION).control)

MODULE_big = retry_queue
MODULE_DIRS = internals policy shared store handler queue process api
SOURCES = src/retry_queue.c $(sort $(wildcard $(MODULE_DIRS:%=src/%/*.c)))
PRIVATE_HEADERS = $(wildcard src/*.h $(MODULE_DIRS:%=src/%/*.h))
OBJS = $(SOURCES:.c=.o)

# The install script is these files, in this order.
SQL_PARTS = schema types tables tenant_tables workflow_tables schedule_tables \
	history_tables endpoint_tables triggers queues enqueue steering topics pull views \
	tenants workflows schedules schedules_convert changes search errors queue_history endpoints \
	privileges restore \
	relay explain health metrics cluster cluster_calls cluster_endpoints
TABLE_HEADERS = src/store/columns.h $(sort $(wildcard src/store/*_tables.h))
EXTENSION_SQL = $(EXTENSION)--$(EXTVERSION).sql

# The update from the last release is made of the install script too.
LAST_RELEASE = 0.1.0
UPDATE_STEPS = src/sql/updates/$(LAST_RELEASE)--$(EXTVERSION).sql
UPDATE_SQL = $(EXTENSION)--$(LAST_RELEASE)--$(EXTVERSION).sql
DATA_built = $(EXTENSION_SQL) $(UPDATE_SQL)

PG_CPPFLAGS = -Isrc -DRQ_VERSION='"$(EXTVERSION)"'
EXTRA_CLEAN = src/policy/conditions.inc

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)

# Nothing here gains from being inlined by the JIT, so do without clang.
override with_llvm = no
include $(PGXS)

$(OBJS): $(PRIVATE_HEADERS)

$(EXTENSION_SQL): src/sql/expand.awk $(TABLE_HEADERS) $(wildcard $(SQL_PARTS:%=src/sql/%.sql))
	awk -f $^ > $@.tmp
	mv $@.tmp $@

$(UPDATE_SQL): src/sql/update.awk src/sql/update.sql $(UPDATE_STEPS) $(EXTENSION_SQL)
	awk -v install=$(EXTENSION_SQL) -f $(filter src/%,$^) > $@.tmp
	mv $@.tmp $@

# The server's own list of error condition names.
src/policy/errclass.o: src/policy/conditions.inc
src/policy/conditions.inc:
	awk '$$2 == "E" && NF == 4 { printf "{\"%s\", \"%s\"},\n", $$4, $$1 }' \
		'$(datadir)/errcodes.txt' > $@.tmp
	mv $@.tmp $@

# Targets for contributors: test, bench, dist and the relay.
include $(sort $(wildcard mk/*.mk))
