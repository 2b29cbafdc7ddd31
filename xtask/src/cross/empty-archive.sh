#!/bin/sh
# Stands in for `ar` and `lib.exe` when nothing will be linked: the archive need only exist.
for word; do
    case $word in
        -out:*) : > "${word#-out:}" ;;
        *.a) : > "$word" ;;
    esac
done
