PREFIX     ?= /usr/local
LIBDIR     ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
BUILD      ?= build
CARGO      ?= cargo
CFLAGS     ?= -O2 -g
PLATFORM   ?= $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
LIBRARIES  ?= xco xco-mt
SUITES     ?= quick full

override BUILD := $(abspath $(BUILD))
VERSION    := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
SCHED_LIBS := -lpthread -ldl -lm
SOURCES    := Cargo.toml Cargo.lock build.rs $(shell find src platform -type f)
export PREFIX LIBDIR INCLUDEDIR DESTDIR BUILD CARGO CC CFLAGS PLATFORM VERSION SCHED_LIBS

.PHONY: all run test test-all bench lint header install deps clean help FORCE
.NOTPARALLEL:

all: $(LIBRARIES:%=$(BUILD)/lib/lib%.a) ## build every library, static and shared

$(BUILD)/lib/lib%.a: $(SOURCES) $(BUILD)/settings
	@src/packaging/build.sh $*

# Changes only when a setting does, which then rebuilds the libraries.
$(BUILD)/settings: FORCE
	@mkdir -p $(@D)
	@echo '$(PLATFORM) $(CC)' | cmp -s - $@ || echo '$(PLATFORM) $(CC)' >$@

run: $(BUILD)/lib/libxco.a ## build and run an example
	$(CC) $(CFLAGS) -Iinclude -Iplatform/$(PLATFORM) examples/pipeline.c $< -o $(BUILD)/pipeline
	@$(BUILD)/pipeline

test: all ## run the tests that need only Rust and a C compiler
	@XCO_ORIGINAL= tests/run quick

test-all: all ## run every test; needs XCO_ORIGINAL=path/to/xco.h and `make deps`
	@XCO_ORIGINAL='$(abspath $(XCO_ORIGINAL))' tests/run $(SUITES)

bench: all ## measure xco beside its peers
	@XCO_ORIGINAL='$(abspath $(XCO_ORIGINAL))' bench/run

lint: ## check formatting and run the linters
	@.ci/lint

header: ## regenerate include/ from the Rust source
	$(CARGO) run --quiet --manifest-path tests/header/Cargo.toml --target-dir $(BUILD)/tools

install: all ## install under PREFIX, staged in DESTDIR
	@src/packaging/install.sh $(LIBRARIES)

deps: ## install what test-all, lint and bench need (Debian, as root)
	@.ci/deps

clean: ## remove what was built
	rm -rf $(BUILD) target

help: ## list these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1:\2/p' Makefile | awk -F: '{ printf "%-10s %s\n", $$1, $$2 }'
