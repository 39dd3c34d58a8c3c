# shellcheck shell=bash
#
# Shared by the scripts and the test suites.  Source it from bash.
#
#   need_packages PACKAGE...   install those Debian packages that are missing
#   enter_sandbox "$@"         run the calling script again in scripts/sandbox
#   cluster_start [LINE...]    start a throwaway cluster, with these lines of
#                              postgresql.conf, and point psql at it
#   cluster_stop               stop and delete it; also done at exit
#   check NAME COMMAND...      report a command's success as a test result
#   skip NAME REASON           report a skipped test
#
# CHECKOUT is the top of the source tree.  PG_CONFIG names the server to use;
# the default is Debian's PostgreSQL 15.

CHECKOUT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
DEBIAN_PG_CONFIG=/usr/lib/postgresql/15/bin/pg_config
PG_CONFIG=${PG_CONFIG:-$DEBIAN_PG_CONFIG}

# What scripts/sandbox needs.
SANDBOX_PACKAGES=(gcc libc6-dev make rsync)
if [ "$PG_CONFIG" = "$DEBIAN_PG_CONFIG" ]; then
	SANDBOX_PACKAGES+=(postgresql-15 postgresql-server-dev-15)
fi

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Debian's packages create a cluster and start their daemons when installed.
# Two files, there for the length of the installation, tell them not to.
apt_install() (
	no_cluster=/etc/postgresql-common/createcluster.d/retry_queue.conf
	no_daemons=/usr/sbin/policy-rc.d
	temporary=("$no_cluster")
	trap 'as_root rm -f "${temporary[@]}"' EXIT

	echo 'create_main_cluster = false' |
		as_root install -D -m 644 /dev/stdin "$no_cluster" || exit
	if [ ! -e "$no_daemons" ]; then
		temporary+=("$no_daemons")
		printf '#!/bin/sh\nexit 101\n' |
			as_root install -m 755 /dev/stdin "$no_daemons" || exit
	fi

	# One unreachable source need not stop us: the installation will tell.
	as_root apt-get -qq update || true
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install \
		--no-install-recommends -o DPkg::Lock::Timeout=300 "$@" >/dev/null
)

need_packages() {
	local package missing=()

	if ! command -v dpkg-query >/dev/null; then
		echo "This is not Debian; assuming the equivalents of: $*" >&2
		return
	fi
	for package in $(printf '%s\n' "$@" | sort -u); do
		[[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) == ?i* ]] ||
			missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0

	[ "$(id -u)" = 0 ] || command -v sudo >/dev/null ||
		die "as root, run: apt-get install ${missing[*]}"
	echo "Installing Debian packages: ${missing[*]}" >&2
	apt_install "${missing[@]}" </dev/null || die "could not install: ${missing[*]}"
}

# declared SUITE KEY: what the suite's "# KEY:" comments say, on one line.
declared() {
	sed -n "s/^# $2: *//p" "$CHECKOUT/test/suites/$1" | xargs
}

enter_sandbox() {
	[ -n "${RQ_SANDBOX:-}" ] ||
		exec "$CHECKOUT/scripts/sandbox" "./$(realpath --relative-to="$CHECKOUT" "$0")" "$@"
}

# The cluster preloads the extension and listens only on a socket in its own
# private directory, CLUSTER_DIR.  Its log, CLUSTER_LOG, outlives it.
cluster_start() {
	[ -n "${RQ_SANDBOX:-}" ] || die "cluster_start works only in scripts/sandbox"
	CLUSTER_DIR=$(mktemp -d "$TMPDIR/pg.XXXX")
	CLUSTER_LOG=$CLUSTER_DIR.log
	export PGDATA=$CLUSTER_DIR/data PGHOST=$CLUSTER_DIR PGPORT=5432
	export PGUSER=postgres PGDATABASE=postgres
	trap cluster_stop EXIT

	initdb --no-sync --auth=trust --username=postgres --encoding=UTF8 \
		--locale=C >"$CLUSTER_LOG" 2>&1 || cluster_failed initdb
	printf '%s\n' "listen_addresses = ''" \
		"unix_socket_directories = '$CLUSTER_DIR'" \
		"shared_preload_libraries = 'retry_queue'" \
		"timezone = 'UTC'" "$@" >>"$PGDATA/postgresql.conf"
	pg_ctl start --silent --timeout=120 --log="$CLUSTER_LOG" || cluster_failed pg_ctl
}

cluster_failed() {
	tail -n 20 "$CLUSTER_LOG" >&2
	die "$1 failed"
}

cluster_stop() {
	[ -n "${CLUSTER_DIR:-}" ] || return 0
	if [ -e "$CLUSTER_DIR/data/postmaster.pid" ]; then
		pg_ctl stop --silent --mode=immediate --pgdata="$CLUSTER_DIR/data" || true
	fi
	rm -rf "$CLUSTER_DIR"
	CLUSTER_DIR=
}

# The command's output is shown only if it fails.  CHECKS_FAILED counts those.
CHECKS_FAILED=0
check() {
	local check_name=$1 check_output
	shift

	if check_output=$("$@" 2>&1); then
		echo "ok - $check_name"
	else
		echo "not ok - $check_name"
		echo "# ${check_output//$'\n'/$'\n'# }"
		CHECKS_FAILED=$((CHECKS_FAILED + 1))
	fi
}

skip() {
	echo "ok - $1 # SKIP $2"
}
