PREFIX ?= $(HOME)/.local

export PATH := $(CURDIR)/.tools/peers/bin:$(PATH)

POLICIES := $(notdir $(wildcard policies/*))
TEST_GUESTS := $(notdir $(wildcard tests/guests/* tests/kubewarden/kubewarden-*))

# The host's build script embeds every module in this folder as std:<name>. Without the variable it
# builds them itself, and with an empty one it embeds none.
EMBED := TOLLGATE_EMBED_DIR='$(CURDIR)/target/policies'
# Everything but the host. It gets cargo calls of its own, or its features would reach the host's
# dependencies and rebuild them.
HOST_CRATES := $(addprefix tollgate-,$(notdir $(wildcard host/crates/*)))
NATIVE := --workspace $(addprefix --exclude ,tollgate tollgate-tests $(HOST_CRATES) $(TEST_GUESTS))
# The tests of the binary mostly wait, so more of them than there are cores run at once.
THREADS := RUST_TEST_THREADS=$${RUST_TEST_THREADS:-4}
SKIPPED := target/skipped-tests

.PHONY: build policies test-guests debug install dist image image-push run peers generated test test-upgrade lint bench soak fuzz
.NOTPARALLEL:

# target/release/tollgate, with the standard policies inside.
build: policies
	$(EMBED) cargo build --release -p tollgate

# target/policies/<name>.wasm.
policies:
	scripts/build-guests.sh policies target/policies

# Apart from the policies, whose dependencies would otherwise gain their features.
test-guests:
	scripts/build-guests.sh tests/guests target/test-guests
	scripts/build-guests.sh tests/kubewarden target/test-guests/kubewarden --core

# target/debug/tollgate and the test executables.
debug: policies test-guests
	$(EMBED) cargo build --all-targets

install: build
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 target/release/tollgate '$(DESTDIR)$(PREFIX)/bin/tollgate'

# target/dist/tollgate-VERSION-SYSTEM.tar.gz.
dist: build
	@scripts/dist.sh target/release/tollgate

# An OCI image archive. It needs no Docker daemon.
image: build
	@scripts/image.sh target/release/tollgate target/image/tollgate.tar

image-push: $(if $(IMAGE),image $(if $(shell command -v crane),,peers))
	@test -n '$(IMAGE)' || { echo 'Say where: make image-push IMAGE=HOST/REPOSITORY:TAG' >&2; exit 2; }
	@scripts/image-push.sh target/image/tollgate.tar '$(IMAGE)'

# Barely optimised, since that builds in a third of the time. `make build` gives the fast binary.
run:
	TOLLGATE_GUEST_PROFILE=guest-quick scripts/build-guests.sh policies target/policies-quick
	TOLLGATE_EMBED_DIR='$(CURDIR)/target/policies-quick' cargo build -p tollgate
	@scripts/quickstart.sh target/debug/tollgate

# The programs that tests, lints and benchmarks run: etcd, kube-apiserver, opa and the rest.
peers:
	scripts/install-peers.sh

# The committed files that come from the code. Tests check that they are current.
generated: peers debug
	target/debug/tollgate crd >deploy/chart/crds/policies.yaml
	target/debug/tollgate reference >docs/reference/reference.md
	$(EMBED) TOLLGATE_GENERATE=1 cargo test --test model _is_current

test: peers debug
	@rm -f $(SKIPPED)
	$(EMBED) $(THREADS) cargo test --no-fail-fast
	cargo test --no-fail-fast $(NATIVE) --features tollgate-sdk/k8s-openapi
	@if command -v go >/dev/null; then go test -C guest-sdk/go ./...; \
		else echo 'the Go SDK needs go' >>$(SKIPPED); fi
	@if command -v npm >/dev/null; then npm test; \
		else echo 'the TypeScript SDK needs npm' >>$(SKIPPED); fi
	@if [ -s $(SKIPPED) ]; then echo 'Skipped:'; sort $(SKIPPED); fi

# Builds the last release from the history, and upgrades it to this one with requests flowing.
test-upgrade: peers debug
	scripts/build-last-release.sh
	$(EMBED) cargo test --test cluster upgrade:: -- --ignored

lint: peers
	cargo fmt --all --check
	TOLLGATE_EMBED_DIR= cargo clippy --all-targets --features fuzz -- -D warnings
	cargo clippy --all-targets $(NATIVE) -- -D warnings
	scripts/guest-cargo.sh clippy $(addprefix -p ,$(POLICIES) $(TEST_GUESTS)) -- -D warnings
	test -z "$$(gofmt -l examples guest-sdk/go host/templates tests | tee /dev/stderr)"
	go vet -C guest-sdk/go ./...
	GOOS=wasip1 GOARCH=wasm go vet -C guest-sdk/go -trimpath ./internal/...
	npm run lint
	shellcheck .ci/run scripts/*.sh
	scripts/lint-python.sh
	cargo deny check --hide-inclusion-graph licenses bans

# BENCH names the benchmarks to run; the default is all. The driver only starts programs and reads
# their figures, so it needs no optimising.
bench: peers build test-guests
	$(EMBED) TOLLGATE_BINARY='$(CURDIR)/target/release/tollgate' \
		cargo bench --profile dev --bench bench -- $(BENCH)

soak:
	$(MAKE) bench BENCH=soak

# For each parser. It needs a C++ compiler.
FUZZ_SECONDS ?= 60
fuzz:
	scripts/fuzz.sh $(FUZZ_SECONDS)
