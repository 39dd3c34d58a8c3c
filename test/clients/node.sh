# shellcheck shell=bash
#
# Node.js, and the npm packages that package.json lists.  Source scripts/lib.sh first.
#
#   need_node           outside the sandbox: install them, once, under /var/tmp,
#                       and put their programs on PATH.  Returns false if there is
#                       neither a recent Node.js nor micromamba
#   skip_node NAME      report a test as skipped for that reason
#   link_node_modules   after that, in the sandbox or outside it: let the files of
#                       this tree import them
#   build_node_client   after need_node, in the sandbox: compile clients/node

has_recent_node() {
	node --eval 'const [major, minor] = process.versions.node.split(".").map(Number);
		process.exit(major * 100 + minor >= 2019 ? 0 : 1)' 2>/dev/null && command -v npm >/dev/null
}

# Debian 12's Node.js is too old for eslint, so there it comes from conda-forge.
need_node() {
	local base prefix

	base=/var/tmp/retry_queue-$(id -u)
	prefix=$base/npm-$(cksum <"$CHECKOUT/package-lock.json" | cut -d ' ' -f 1)
	export NODE_MODULES=$prefix/node_modules
	export PATH=$NODE_MODULES/.bin:$base/nodejs/bin:$PATH
	if ! has_recent_node && ! command -v micromamba >/dev/null; then
		NODE_MODULES=
		return 1
	fi
	(
		umask 022
		mkdir -p "$base"
		[[ -O $base && ! -L $base ]] || die "$base belongs to another user"

		# Several suites may ask at once.
		exec 7>"$base/npm.lock"
		flock 7
		has_recent_node || micromamba create --quiet --yes --prefix "$base/nodejs" \
			--override-channels --channel conda-forge nodejs=22 >&2 </dev/null || exit
		hash -r
		[ ! -e "$prefix/installed" ] || exit 0
		mkdir -p "$prefix"
		cp "$CHECKOUT"/package{,-lock}.json "$prefix"
		npm ci --prefix "$prefix" --loglevel=error --no-audit --no-fund --ignore-scripts >&2 &&
			touch "$prefix/installed"
	) || die "could not install Node.js or the packages of package.json"
}

NO_NODE="Node.js 20.19 or later is missing, and so is micromamba, which would install it"

skip_node() {
	skip "$1" "$NO_NODE"
}

link_node_modules() (
	modules=$CHECKOUT/node_modules

	exec 7<"$CHECKOUT/package.json"
	flock 7
	[ "$(cat "$modules/.linked" 2>/dev/null)" != "$NODE_MODULES" ] || exit 0
	rm -rf "$modules"
	mkdir "$modules" && ln -s "$NODE_MODULES"/{*,.bin} "$modules" &&
		echo "$NODE_MODULES" >"$modules/.linked"
)

# Another suite may be running the files, so only those that differ are replaced.
build_node_client() {
	link_node_modules &&
		tsc --project "$CHECKOUT/clients/node" --noCheck --outDir "$TMPDIR/node-dist" >&2 &&
		rsync --recursive --checksum "$TMPDIR/node-dist/" "$CHECKOUT/clients/node/dist"
}
