# Each target fetches the programs that it needs; see scripts/tool.
export KUBERNETES_VERSION ?= 1.34.3

SCRIPTS = $(shell grep -rlE '^.!/(usr/)?bin/(env )?(ba)?sh' .ci e2e/nodes scripts)
TARGET = $(shell scripts/target-dir)/debug

.PHONY: help bench bench-energy bench-forecast bench-papers build catalogue install demo test lint generate soak fuzz e2e-nodes e2e-kind test-install

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

build: ## Build target/debug/wattplan
	cargo build --locked --workspace --bin wattplan

install: ## Install the command line with cargo, as wattplan and as kubectl wattplan
	cargo install --locked --path .
	ln -sf wattplan "$${CARGO_INSTALL_ROOT:-$${CARGO_HOME:-$$HOME/.cargo}}/bin/kubectl-wattplan"

demo: ## Run examples/ on a real control plane
	cargo build --locked --workspace --bin wattplan --example demo --config e2e/demo.toml
	$(TARGET)/examples/demo

# Tests on a control plane spend half their time waiting for it.
test: export RUST_TEST_THREADS ?= $(shell echo $$((2 * $$(nproc))))
test: ## Run every test that needs no root, those on a real control plane included
	cargo test --locked --workspace

lint: ## Check formatting, clippy, scripts, the chart, the workflow and generated files
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	shellcheck $(SCRIPTS)
	"$$(scripts/tool helm)" lint --strict --quiet --kube-version $(KUBERNETES_VERSION) charts/wattplan
	"$$(scripts/tool actionlint)"
	scripts/generate --check

generate: ## Rewrite the files that are made from others
	WATTPLAN_REGENERATE=1 cargo test --locked --workspace --test cli generated
	scripts/generate

soak: build ## Inflict every fault many times on a real control plane: [ROUNDS=20] [SEED=1]
	ROUNDS=$(or $(ROUNDS),20) cargo test --locked --workspace --test control_plane soak -- --nocapture

fuzz: ## Fuzz our own parsers: [SECONDS=120] [ONLY="values trace objects"]; needs a C++ compiler
	scripts/fuzz $(SECONDS)

# The private network reaches nothing, so the programs are fetched first.
e2e-nodes: build ## Install the chart on three real kubelets and break things; needs root or sudo
	@for program in etcd helm kube-apiserver kube-controller-manager kube-proxy kube-scheduler kubectl kubelet \
	  sushy-emulator; do \
	  scripts/tool $$program >/dev/null || exit; done
	@mkdir -p $(TARGET)/e2e-logs
	cargo test --locked --workspace --test nodes --config 'target."cfg(unix)".runner=["$(CURDIR)/e2e/nodes/isolate"]' \
	  -- --ignored --nocapture

e2e-kind: ## Run the same tests on a kind cluster; needs Docker
	scripts/e2e-kind

test-install: ## Install with cargo from a git URL and from the packaged crates, and run the demo with each
	scripts/test-install

bench: ## Measure speed and size beside stock Kubernetes: [ONLY="tasks pods ..."] [PAIRS=5]; see docs/performance.md
	cargo build --locked --workspace --release --bin wattplan --bench scale
	cargo bench --locked --workspace --bench scale -- $(ONLY)

bench-energy: ## Measure the headline savings, and rewrite their tables: [SEED=1001] [TRACE=jobs.swf] [CARBON=hours.txt]
	cargo run --locked --package wattplan-bench-energy

bench-papers: ## Rerun the papers' experiments: DAS2=trace.swf BRAUN=folder [ONLY=name]; see docs/papers.md
	cargo run --locked --release --package wattplan-papers -- $(ONLY)

bench-forecast: ## Measure learning: STUDY="curves FILE", "durations FILE" or "thresholds FILE COLUMN"
	cargo run --locked --package wattplan-bench-forecast -- $(STUDY)

catalogue: ## Derive the catalogue of curves from public data: DATA=folder; see docs/profiles.md
	cargo run --locked --package wattplan-bench-forecast -- catalogue $(DATA)
