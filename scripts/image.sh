#!/usr/bin/env bash
# image.sh BINARY ARCHIVE [MODULE]...
# Writes an OCI image archive with no Docker daemon. The same inputs give the same bytes.
# The image holds the binary, the libraries that it links, and this machine's CA certificates.
# It also holds the MODULEs compiled, or by default every standard policy.
set -euo pipefail
export LC_ALL=C
umask 022

binary=$1 archive=$2
certificates=${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}
[[ -f $certificates ]] || {
  echo "$certificates is missing; name a file of CA certificates in SSL_CERT_FILE." >&2
  exit 1
}
version=$("$binary" --version | cut -d ' ' -f 2)
architecture=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root layout=$work/layout
mkdir -p "$root"/{etc,tmp} "$layout/blobs/sha256" "$(dirname "$archive")"

install -D -m 755 "$binary" "$root/usr/local/bin/tollgate"
precompiled=/usr/local/lib/tollgate
"$binary" precompile --output "$root$precompiled" "${@:3}" >/dev/null
install -D -m 644 "$certificates" "$root/etc/ssl/certs/ca-certificates.crt"
ldd "$binary" | grep -o '/[^ ]*' | while read -r library; do
  # The binary names its loader by path. The loader finds the rest through LD_LIBRARY_PATH.
  case $library in
  */ld-*) install -D -m 755 "$library" "$root$library" ;;
  *) install -D -m 755 "$library" "$root/usr/lib/${library##*/}" ;;
  esac
done
for package in libc6 libgcc-s1; do
  licence=/usr/share/doc/$package/copyright
  [[ ! -f $licence ]] || install -D -m 644 "$licence" "$root$licence"
done
echo 'tollgate:x:65532:65532::/var/lib/tollgate:/sbin/nologin' >"$root/etc/passwd"
echo 'tollgate:x:65532:' >"$root/etc/group"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
chmod 1777 "$root/tmp"
install -d -m 700 "$root/var/lib/tollgate"

pack() {
  tar --format=ustar --sort=name --mtime=@0 --numeric-owner "$@"
}

# describe TYPE FILE [FIELDS]: stores the file as a blob, and prints its descriptor.
describe() {
  local digest
  digest=$(sha256sum "$2" | cut -d ' ' -f 1)
  cp "$2" "$layout/blobs/sha256/$digest"
  printf '{"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%d%s}' \
    "$1" "$digest" "$(wc -c <"$2")" "${3-}"
}

top_folders=$(ls "$root")
pack --owner=0 --group=0 --exclude=var/lib/tollgate -cf "$work/layer" -C "$root" -T - <<<"$top_folders"
pack --owner=65532 --group=65532 -rf "$work/layer" -C "$root" var/lib/tollgate
gzip --no-name --keep "$work/layer"

cat >"$work/config" <<END
{"architecture": "$architecture", "os": "linux",
 "config": {"User": "65532:65532", "Entrypoint": ["tollgate"],
  "Env": ["PATH=/usr/local/bin", "LD_LIBRARY_PATH=/usr/lib", "TOLLGATE_STATE_DIR=/var/lib/tollgate",
   "TOLLGATE_PRECOMPILED_DIR=$precompiled"],
  "ExposedPorts": {"8443/tcp": {}, "9440/tcp": {}},
  "Labels": {"org.opencontainers.image.version": "$version"}},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$work/layer" | cut -d ' ' -f 1)"]}}
END
cat >"$work/manifest" <<END
{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json",
 "config": $(describe config.v1+json "$work/config"),
 "layers": [$(describe layer.v1.tar+gzip "$work/layer.gz")]}
END
name=',"annotations":{"org.opencontainers.image.ref.name":"'$version'"}'
echo "{\"schemaVersion\": 2, \"manifests\": [$(describe manifest.v1+json "$work/manifest" "$name")]}" \
  >"$layout/index.json"
echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
pack --owner=0 --group=0 -cf "$archive" -C "$layout" blobs index.json oci-layout
echo "$archive"
