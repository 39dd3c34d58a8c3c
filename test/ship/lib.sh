# shellcheck shell=bash
#
# What the tests of the packages, the examples and the manual share.

set -uo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../scripts/lib.sh"

sql() {
	psql --no-psqlrc --quiet --no-align --tuples-only --set=ON_ERROR_STOP=1 "$@"
}

# prints EXPECTED COMMAND...
prints() {
	local expected=$1 seen
	shift

	seen=$("$@") || return
	diff <(echo "$expected") <(echo "$seen")
}

# fails_with TEXT COMMAND...
fails_with() {
	local text=$1 seen
	shift

	if seen=$("$@" 2>&1); then
		echo "it succeeded: $seen"
		return 1
	fi
	echo "$seen"
	[[ $seen == *"$text"* ]]
}

# eventually COMMAND...: tries it for a minute
eventually() {
	local deadline=$((SECONDS + 60))

	until "$@" &>/dev/null; do
		((SECONDS < deadline)) || {
			"$@"
			return
		}
		sleep 0.05
	done
}

# run_page [--first] PAGE.md
run_page() {
	"$CHECKOUT/test/ship/page_to_sql.pl" "$@" | sql --echo-errors --output=/dev/null --file=-
}

# The last command of a suite.
finish() {
	[ "$CHECKS_FAILED" = 0 ]
}

free_port() {
	perl -MIO::Socket::INET -e 'print IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1)->sockport'
}
