#!/bin/bash
# Usage: deb.sh ROOT VERSION DESTINATION. ROOT is an installed tree at .../debian/allocprof.
# The package has no maintainer scripts, so installing it enables and starts nothing.
set -euo pipefail
umask 022

root=$1 version=$2 destination=$3
cd "$root"
strip --remove-section=.comment usr/bin/allocprof
gzip -9n usr/share/man/man1/*

# dpkg-shlibdeps works only in what looks like a source package.
mkdir DEBIAN
printf 'Source: allocprof\n\nPackage: allocprof\nArchitecture: any\n' >../control
depends=$(cd ../.. && dpkg-shlibdeps -O debian/allocprof/usr/bin/allocprof)

cat >DEBIAN/control <<CONTROL
Package: allocprof
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: ${DEB_MAINTAINER:-allocprof maintainers <allocprof@localhost>}
Installed-Size: $(du -sk usr | cut -f 1)
Depends: ${depends#shlibs:Depends=}
Recommends: libdebuginfod1
Section: devel
Priority: optional
Description: allocation profiler for running programs
 allocprof shows which code allocates, leaks and churns memory in native,
 Python, Swift and Julia programs, without rebuilding or restarting them.
 It needs root and Linux 6.1 or later.
CONTROL
echo 'activate-noawait ldconfig' >DEBIAN/triggers
find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums
dpkg-deb --root-owner-group --build . "$destination"
