# The relay: "make relay", "make install-relay" and "make bench-relay".
#
# It is a client program, so it takes none of the server's flags, and it goes
# under PREFIX (/usr/local), not into the server's directories.  Nothing here
# is evaluated unless one of these targets is asked for.

PKG_CONFIG ?= pkg-config
RELAY_DIR = build/relay
RELAY_LIBRARIES = libpq rdkafka libcurl inih libcrypto
RELAY_OBJS = $(patsubst src/%.c,$(RELAY_DIR)/%.o,$(wildcard src/relay/*.c src/frontend/*.c))
RELAY_HEADERS = $(wildcard src/relay/*.h src/frontend/*.h)
RELAY_CPPFLAGS = -Isrc -D_GNU_SOURCE -DRQ_VERSION='"$(EXTVERSION)"' \
	$(shell $(PKG_CONFIG) --cflags $(RELAY_LIBRARIES))
RELAY_CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
RELAY_LDFLAGS ?= -Wl,-z,relro,-z,now
RELAY_CC = $(CC) -std=gnu11 -pthread -Wall -Wextra -Wshadow -Wmissing-prototypes \
	$(RELAY_CFLAGS) $(COPT)

# PGXS sets prefix itself, so it counts only when given on the command line.
PREFIX ?= $(if $(filter command line,$(origin prefix)),$(prefix),/usr/local)

.PHONY: relay relay-libraries relay-mocks install-relay uninstall-relay clean-relay bench-relay

relay: $(RELAY_DIR)/retry_queue_relay

relay-libraries:
	@$(PKG_CONFIG) --exists --print-errors 'libpq >= 14' 'libcurl >= 7.87' $(RELAY_LIBRARIES) || { \
		echo 'On Debian: apt-get install pkg-config libpq-dev librdkafka-dev' \
			'libcurl4-openssl-dev libinih-dev libssl-dev' >&2; exit 1; }
	@mkdir -p $(RELAY_DIR)/relay $(RELAY_DIR)/frontend

$(RELAY_DIR)/%.o: src/%.c $(RELAY_HEADERS) $(EXTENSION).control | relay-libraries
	$(RELAY_CC) $(RELAY_CPPFLAGS) -c -o $@ $<

$(RELAY_DIR)/retry_queue_relay: $(RELAY_OBJS)
	$(RELAY_CC) $(RELAY_LDFLAGS) -o $@ $^ $(shell $(PKG_CONFIG) --libs $(RELAY_LIBRARIES))

# What the tests and the benchmark run besides the relay.
relay-mocks: $(addprefix $(RELAY_DIR)/,mock_kafka classify slow_lookup.so)

$(RELAY_DIR)/classify: test/relay/classify.c $(RELAY_DIR)/relay/address.o
	$(RELAY_CC) -Isrc -o $@ $^

$(RELAY_DIR)/slow_lookup.so: test/relay/slow_lookup.c | relay-libraries
	$(RELAY_CC) -D_GNU_SOURCE -shared -fPIC -o $@ $<

$(RELAY_DIR)/mock_endpoints: bench/relay/mock_endpoints.c | relay-libraries
	$(RELAY_CC) -D_GNU_SOURCE -o $@ $< $(shell $(PKG_CONFIG) --cflags --libs openssl)

$(RELAY_DIR)/mock_kafka: test/relay/mock_kafka.c | relay-libraries
	$(RELAY_CC) -o $@ $< $(shell $(PKG_CONFIG) --cflags --libs rdkafka)

install-relay: relay
	install -D -m 755 $(RELAY_DIR)/retry_queue_relay '$(DESTDIR)$(PREFIX)/bin/retry_queue_relay'
	install -d '$(DESTDIR)$(PREFIX)/lib/systemd/system'
	sed 's|@bindir@|$(PREFIX)/bin|' src/relay/retry_queue_relay.service.in \
		> '$(DESTDIR)$(PREFIX)/lib/systemd/system/retry_queue_relay.service'
	chmod 644 '$(DESTDIR)$(PREFIX)/lib/systemd/system/retry_queue_relay.service'

uninstall-relay:
	rm -f '$(DESTDIR)$(PREFIX)/bin/retry_queue_relay' \
		'$(DESTDIR)$(PREFIX)/lib/systemd/system/retry_queue_relay.service'

clean: clean-relay
clean-relay:
	rm -rf $(RELAY_DIR)

bench-relay:
	bench/relay/run
	bench/relay/endpoints
