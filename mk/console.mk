# The console: "make console", "make install-console" and "make bench-console".
#
# It is a client program like the relay, and shares PREFIX and PKG_CONFIG with
# it.  It looks for its pages and statements in ../share/retry_queue_console
# from its own directory; in the build tree that is a link to the source.

CONSOLE_DIR = build/console
CONSOLE_LIBRARIES = libpq libmicrohttpd jansson libcrypto
CONSOLE_OBJS = $(patsubst src/%.c,$(CONSOLE_DIR)/%.o,$(wildcard src/console/*.c src/frontend/*.c))
CONSOLE_CPPFLAGS = -D_GNU_SOURCE -DRQ_VERSION='"$(EXTVERSION)"' -Isrc \
	$(shell $(PKG_CONFIG) --cflags $(CONSOLE_LIBRARIES))
CONSOLE_CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
CONSOLE_LDFLAGS ?= -Wl,-z,relro,-z,now
CONSOLE_CC = $(CC) -std=gnu11 -pthread -Wall -Wextra -Wshadow -Wmissing-prototypes \
	$(CONSOLE_CFLAGS) $(COPT)
CONSOLE_SHARE = $(DESTDIR)$(PREFIX)/share/retry_queue_console
CONSOLE_UNIT = $(DESTDIR)$(PREFIX)/lib/systemd/system/retry_queue_console.service

.PHONY: console console-libraries console-mocks install-console uninstall-console \
	clean-console bench-console

console: $(CONSOLE_DIR)/retry_queue_console

console-libraries:
	@$(PKG_CONFIG) --exists --print-errors $(CONSOLE_LIBRARIES) || { \
		echo 'On Debian: apt-get install pkg-config libpq-dev libmicrohttpd-dev' \
			'libjansson-dev libssl-dev' >&2; exit 1; }
	@mkdir -p $(sort $(dir $(CONSOLE_OBJS))) build/share

$(CONSOLE_DIR)/%.o: src/%.c $(wildcard src/console/*.h src/frontend/*.h) $(EXTENSION).control \
		| console-libraries
	$(CONSOLE_CC) $(CONSOLE_CPPFLAGS) -c -o $@ $<

$(CONSOLE_DIR)/retry_queue_console: $(CONSOLE_OBJS)
	ln -sfn ../../src/console build/share/retry_queue_console
	$(CONSOLE_CC) $(CONSOLE_LDFLAGS) -o $@ $^ $(shell $(PKG_CONFIG) --libs $(CONSOLE_LIBRARIES))

# The clock that the tests set forward.
console-mocks: $(CONSOLE_DIR)/fast_clock.so

$(CONSOLE_DIR)/fast_clock.so: test/console_server/fast_clock.c | console-libraries
	$(CC) -shared -fPIC -Wall -Wextra -o $@ $<

# The old files go first, or a statement that has moved would be there twice.
install-console: console
	install -D -m 755 $(CONSOLE_DIR)/retry_queue_console '$(DESTDIR)$(PREFIX)/bin/retry_queue_console'
	rm -rf '$(CONSOLE_SHARE)'
	install -d '$(CONSOLE_SHARE)' '$(dir $(CONSOLE_UNIT))'
	cp -RP src/console/pages src/console/statements '$(CONSOLE_SHARE)'
	chmod -R u=rwX,go=rX '$(CONSOLE_SHARE)'
	sed 's|@bindir@|$(PREFIX)/bin|' src/console/retry_queue_console.service.in > '$(CONSOLE_UNIT)'
	chmod 644 '$(CONSOLE_UNIT)'

uninstall-console:
	rm -rf '$(DESTDIR)$(PREFIX)/bin/retry_queue_console' '$(CONSOLE_SHARE)' '$(CONSOLE_UNIT)'

clean: clean-console
clean-console:
	rm -rf $(CONSOLE_DIR) build/share

bench-console:
	bench/console/run
