#!/bin/sh
# Stands in for an archiver where nothing is linked. For MSVC, the crate `cc` needs the archive to exist.
for argument; do
    case $argument in -out:*) : >"${argument#-out:}" ;; esac
done
