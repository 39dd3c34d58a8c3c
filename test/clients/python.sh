# shellcheck shell=bash
#
# The Python, libraries and linters with which clients/python is tested.
#
# Debian 12 has no Django 6 and no ruff, so micromamba installs them from
# conda-forge, once, under /var/tmp.  Call need_python outside the sandbox.  It
# exports PYTHON_BIN, the directory of the programs.  Without micromamba it
# returns false, and leaves that empty; an installation that fails is fatal.

PYTHON_PACKAGES=(python=3.12 pip python-build hatchling ruff mypy
	psycopg psycopg-c psycopg2 'django=6' 'sqlalchemy=2' greenlet opentelemetry-api opentelemetry-sdk)

need_python() {
	local base prefix

	base=/var/tmp/retry_queue-$(id -u)
	prefix=$base/python-$(cksum <<<"${PYTHON_PACKAGES[*]}" | cut -d ' ' -f 1)
	export PYTHON_BIN=
	[ -e "$prefix/installed" ] || command -v micromamba >/dev/null || return 1
	PYTHON_BIN=$prefix/bin
	(
		umask 022
		mkdir -p "$base"
		[[ -O $base && ! -L $base ]] || die "$base belongs to another user"

		# Several suites may ask at once.
		exec 7>"$prefix.lock"
		flock 7
		[ ! -e "$prefix/installed" ] || exit 0
		rm -rf "$prefix"
		micromamba create --quiet --yes --prefix "$prefix" --override-channels \
			--channel conda-forge "${PYTHON_PACKAGES[@]}" >&2 </dev/null && touch "$prefix/installed"
	) || die "micromamba could not install: ${PYTHON_PACKAGES[*]}"
}

# skip_python NAME
skip_python() {
	skip "$1" "micromamba is missing, so Python's packages cannot be installed"
}

# In the sandbox: build the wheel from its sdist, and install it into a new
# environment outside the checkout, whose interpreter is then PYTHON.
install_python_client() {
	export PYTHON=$TMPDIR/venv/bin/python
	"$PYTHON_BIN/python" -m build --no-isolation --outdir "$TMPDIR/dist" "$CHECKOUT/clients/python" &&
		"$PYTHON_BIN/python" -m venv --system-site-packages --without-pip "$TMPDIR/venv" &&
		"$PYTHON" -m pip install --no-index "$TMPDIR"/dist/retry_queue-*.whl
} >&2
