#!/usr/bin/env bash
# image-push.sh ARCHIVE HOST/REPOSITORY:TAG
# Pushes an archive from image.sh with crane, which takes Docker's credentials, and prints its digest.
set -euo pipefail

layout=$(mktemp -d)
trap 'rm -rf "$layout"' EXIT
tar -xf "$1" -C "$layout"
crane push "$layout" "$2"
