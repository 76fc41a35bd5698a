#!/bin/bash
# Fetches the test runtimes that Debian 12 does not install into a cache outside the checkout.
# Usage: runtimes.sh [NAME...]. One that cannot be had is reported, and its tests skip.
set -u

cache=${ALLOCPROF_TEST_CACHE:-/var/cache/allocprof-tests}
all=(kernel-6.1 kernel-6.12 python-3.10 python-3.12 python-3.13 python-3.14 python-3.15
	python-3.13.0 python-free-threaded memray julia-1.10 julia-1.12 debian-13 prometheus mimalloc
	mimalloc-3 gperftools pandas servers django node java go-debian go-1.25 go-newest glibc-newest
	greenlet-3.11 greenlet-3.12 greenlet-3.13 greenlet-3.14 frameworks jemalloc-5.2 mimalloc-3.1)

conda() {
	local prefix=$1
	shift
	if ! command -v micromamba >/dev/null; then
		echo "micromamba is not on PATH"
		return 1
	fi
	micromamba create -q -y -r "$cache/mamba" -p "$prefix" --override-channels -c conda-forge "$@"
}

# Unpacked, never installed: the machine keeps its own kernel.
kernel() {
	local dir=$1 meta=$2 package
	package=$(apt-cache depends "$meta" | awk '/Depends: linux-image/ { print $2; exit }')
	[ -n "$package" ] || return 1
	mkdir -p "$dir" && cd "$dir" || return 1
	apt-get download "$package" &&
		dpkg-deb --fsys-tarfile ./*.deb | tar -x --wildcards './boot/vmlinuz-*' &&
		mv boot/vmlinuz-* vmlinuz && rm -r boot ./*.deb
}

# Unpacked too, since installing it would start its service.
prometheus() {
	mkdir -p "$1" && cd "$1" || return 1
	apt-get download prometheus && dpkg-deb -x ./*.deb . && rm ./*.deb
}

debian_mirror() {
	# shellcheck disable=SC2016 # apt expands the field
	apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | grep -m 1 .
}

# Runs apt-get in the current folder on one more source, and leaves apt's own lists alone.
apt_from() {
	local kind=$1 suite=$2 mirror apt
	shift 2
	mirror=$(debian_mirror) && mkdir -p lists/partial || return 1
	echo "$kind $mirror $suite main" >sources.list
	apt=(apt-get -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
		-o "Dir::State::Lists=$PWD/lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=)
	"${apt[@]}" update && "${apt[@]}" "$@" && rm -r lists
}

# Debian has no static library of it, so its source is compiled.
mimalloc() {
	mkdir -p "$1" && cd "$1" && apt_from deb-src bookworm source --download-only mimalloc &&
		tar -xf mimalloc_*.orig.tar.* --strip-components=1 &&
		gcc -O2 -DNDEBUG -DMI_MALLOC_OVERRIDE -fno-builtin-malloc -Iinclude -c src/static.c
}

newest_glibc() {
	mkdir -p "$1" && cd "$1" && apt_from deb sid download libc6 &&
		dpkg-deb -x ./*.deb . && rm ./*.deb
}

debian_13() {
	local root=$1 mirror
	mirror=$(debian_mirror) || return 1
	debootstrap --variant=minbase trixie "$root" "$mirror" &&
		DEBIAN_FRONTEND=noninteractive chroot "$root" apt-get install -y --no-install-recommends \
			swiftlang swiftlang-dev libc6-dev libstdc++-14-dev make gcc clang bpftool pkgconf \
			libbpf-dev libdw-dev libelf-dev libzydis-dev libiberty-dev libjansson-dev \
			libglib2.0-dev libprotobuf-c-dev protobuf-c-compiler libncurses-dev \
			libmicrohttpd-dev liblzma-dev libzstd-dev &&
		chroot "$root" apt-get clean
}

# Compiles what the Go fixtures import, which takes longer than all of their tests.
go_libraries() {
	local dir=$1 mode
	for mode in exe pie; do
		GOCACHE=$dir/cache CGO_ENABLED=1 CC=gcc "$dir/bin/go" build -buildmode=$mode \
			runtime/cgo syscall || return 1
	done
}

debian_go() {
	mkdir -p "$1/bin" && ln -s /usr/bin/go "$1/bin/go"
}

fetch() {
	local name=$1 dir=$2
	case $name in
	kernel-6.1) kernel "$dir" linux-image-cloud-amd64 ;;
	kernel-6.12) kernel "$dir" linux-image-6.12-cloud-amd64 ;;
	python-free-threaded) conda "$dir" python=3.13 python-freethreading ;;
	memray) conda "$dir" python=3.13 memray ;;
	pandas) conda "$dir" python=3.13 pandas pyarrow-core pytest ;;
	servers) conda "$dir" python=3.13 gunicorn nginx ;;
	django) conda "$dir" python=3.13 django gunicorn ;;
	frameworks) conda "$dir" python=3.13 fastapi aiohttp lxml gevent ;;
	greenlet-*) conda "$dir" "python=${name#greenlet-}" greenlet ;;
	jemalloc-5.2) conda "$dir" libjemalloc=5.2.1 ;;
	gperftools) conda "$dir" gperftools ;;
	node) conda "$dir" nodejs ;;
	java) conda "$dir" openjdk ;;
	postgresql) conda "$dir" postgresql ;;
	go-debian) debian_go "$dir" && go_libraries "$dir" ;;
	go-1.25) conda "$dir" go-nocgo=1.25 && go_libraries "$dir" ;;
	go-newest) conda "$dir" go-nocgo && go_libraries "$dir" ;;
	mimalloc-*) conda "$dir" "mimalloc=${name#mimalloc-}" ;;
	python-*) conda "$dir" "python=${name#python-}" ;;
	julia-*) conda "$dir" "julia=${name#julia-}" ;;
	debian-13) debian_13 "$dir" ;;
	prometheus) prometheus "$dir" ;;
	mimalloc) mimalloc "$dir" ;;
	glibc-newest) newest_glibc "$dir" ;;
	*)
		echo "no such runtime"
		return 1
		;;
	esac
}

provide() {
	local name=$1 dir=$cache/$1
	[ -e "$dir/.ready" ] && return
	echo "fetching test runtime $name"
	rm -rf --one-file-system "$dir"
	if (fetch "$name" "$dir") >"$dir.log" 2>&1; then
		touch "$dir/.ready"
	else
		echo "test runtime $name is not available: $(tail -n 1 "$dir.log") (see $dir.log)" >&2
		[ "${CI:-}" != true ]
	fi
}

[ $# -gt 0 ] || set -- "${all[@]}"
mkdir -p "$cache" || exit 1
status=0
# It takes as long as all the others together.
if [[ " $* " == *" debian-13 "* ]]; then provide debian-13; fi &
root=$!
for name in "$@"; do
	[ "$name" = debian-13 ] || provide "$name" || status=1
done
wait "$root" || status=1
exit $status
