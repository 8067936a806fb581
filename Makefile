# docs/install.md describes these variables.
PREFIX     ?= /usr/local
LIBDIR     ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
BUILD      ?= build
CARGO      ?= cargo
SUITES     ?= quick full

# What a build depends on. Given none of them, `make install` takes those of the last build, so
# that under sudo it finds nothing left to compile.
SETTINGS := CROSS_COMPILE CC CFLAGS LDFLAGS RUSTFLAGS RUST_TARGET PLATFORM LIBRARIES
given    := $(filter command environment,$(foreach name,$(SETTINGS),$(origin $(name))))
out      := $(BUILD)
ifeq ($(MAKECMDGOALS)$(given),install)
-include $(out)/settings
endif

ifeq ($(origin CC),default)
CC := $(if $(CROSS_COMPILE),$(CROSS_COMPILE)gcc,cc)
endif
CFLAGS    ?= -O2 -g
MACHINE   := $(or $(RUST_TARGET),$(shell $(CC) $(CFLAGS) -dumpmachine))
PLATFORM  ?= $(shell echo $(MACHINE) | sed 's/-.*//; s/^arm64/aarch64/; s/^thumb.*/arm/; s/gc$$//')
HAS_GLIBC := $(filter %-linux-gnu %-linux,$(MACHINE))
HAS_OS    := $(if $(findstring -none-,$(MACHINE)),,yes)
HAS_POSIX := $(if $(filter %-mingw32 %-windows-gnu,$(MACHINE)),,$(HAS_OS))
LIBRARIES ?= xco $(if $(HAS_OS),xco-mt) $(if $(HAS_POSIX),xco-sched) $(if $(HAS_GLIBC),xco-hook xco-sim)

override BUILD := $(abspath $(BUILD))
VERSION    := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
SCHED_LIBS := -lpthread -ldl -lm
SOURCES    := Cargo.toml Cargo.lock build.rs $(shell find src platform -type f)
export BUILD CARGO VERSION MACHINE SCHED_LIBS $(filter-out RUSTFLAGS,$(SETTINGS))
# The suites read it as where the built libraries lie.
unexport LIBDIR

.PHONY: all run test test-all soak bench lint header install uninstall dist deps clean help FORCE
.NOTPARALLEL:

all: $(LIBRARIES:%=$(out)/lib/lib%.a) ## build every library, static and shared

$(out)/lib/lib%.a: $(SOURCES) $(out)/settings
	@platform/packaging/build.sh $*

$(out)/settings: FORCE
	@platform/packaging/settings.sh $(SETTINGS)

run: $(out)/lib/libxco-sched.a ## build and run examples/hello.c
	$(CC) $(CFLAGS) -DXCO_MT -Iinclude -Iplatform/$(PLATFORM) examples/hello.c $< $(SCHED_LIBS) \
		$(LDFLAGS) -o $(out)/hello
	@$(out)/hello

# A case is looked for in the full suites too, if ONLY may name one or no quick suite has it.
test: all ## run the tests that need only Rust and a C compiler, or with CASE=word those cases
	@XCO_ORIGINAL='$(if $(CASE),$(abspath $(XCO_ORIGINAL)))' \
		tests/run quick $(if $(CASE),$(if $(ONLY),,or) full)

test-all: all ## run every test; needs XCO_ORIGINAL=path/to/xco.h and `make deps`
	@XCO_ORIGINAL='$(abspath $(XCO_ORIGINAL))' tests/run $(SUITES)

soak: all ## run threads, timers, cancellation and I/O together for SOAK_SECONDS (30)
	@tests/soak/run

bench: all ## measure xco beside its peers
	@XCO_ORIGINAL='$(abspath $(XCO_ORIGINAL))' bench/run

lint: ## check formatting and run the linters
	@.ci/lint

header: ## regenerate include/ from the Rust source
	$(CARGO) run --quiet --manifest-path include/generator/Cargo.toml --target-dir $(out)/tools

install: all ## install under PREFIX, staged in DESTDIR
	@platform/packaging/install.sh put '$(DESTDIR)' '$(PREFIX)' '$(LIBDIR)' '$(INCLUDEDIR)'

uninstall: ## remove what install put there
	@platform/packaging/install.sh remove '$(DESTDIR)' '$(PREFIX)' '$(LIBDIR)' '$(INCLUDEDIR)'

dist: ## archive the last commit as build/xco-VERSION.tar.gz
	@mkdir -p $(out)
	git archive --prefix=xco-$(VERSION)/ --output=$(out)/xco-$(VERSION).tar.gz HEAD

deps: ## install what test-all, lint and bench need (Debian, as root)
	@.ci/deps

clean: ## remove what was built
	rm -rf $(out) target

help: ## list these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1:\2/p' Makefile | awk -F: '{ printf "%-10s %s\n", $$1, $$2 }'
