# The short way into the Meson build. Each target installs the Debian packages that it lacks.
PYTEST = /usr/bin/python3 -m pytest -n 2 --dist loadfile

.PHONY: all static demo sanitized test test-slow test-wide field fuzzers fuzz lint bench clean

all:
	@scripts/install-packages build
	@scripts/configure build
	@ninja -C build

# Profiles a small Lisp, whose native stack is eval and call_function all the way down.
# Once built, it needs neither root nor a checkout that can be written.
demo:
	@if [ -w . ] && { [ ! -e build ] || [ -w build ]; }; then $(MAKE) --no-print-directory all; fi
	@examples/demo

# The program and the unit tests, under ASan and UBSan.
sanitized:
	@scripts/install-packages build test
	@scripts/configure build/sanitize -Dtests=true -Dwerror=true -Doptimization=1 \
		-Db_sanitize=address,undefined
	@ninja -C build/sanitize

test: all sanitized
	@$(PYTEST) -m 'not slow and not wide'

test-slow: all sanitized
	@scripts/install-packages slow static
	@$(PYTEST) -m 'slow and not wide'

# More versions and programs than CI has time for.
test-wide: all sanitized
	@scripts/install-packages slow static wide
	@$(PYTEST) -m wide

# Real programs from packages, beside perf. FIELD='Redis nginx' picks some.
field: all
	@scripts/install-packages test slow field
	@tests/field/run $(FIELD)

# One file for each machine, which needs nothing of its host.
MACHINES = x86_64 aarch64
static:
	@scripts/install-packages build static
	@for machine in $(MACHINES); do scripts/build-static $$machine || exit; done

fuzzers:
	@scripts/install-packages build fuzz
	@CC=clang scripts/configure build/fuzz -Dfuzzers=true -Doptimization=1 -Db_lundef=false \
		-Db_sanitize=address,undefined -Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all'
	@ninja -C build/fuzz fuzzers

FUZZ_SECONDS = 600
fuzz: all fuzzers
	@tests/fuzz/run $(FUZZ_SECONDS) $(FUZZERS)

bench: all
	@scripts/install-packages test slow field bench
	@bench/run $(BENCH)

lint: sanitized
	@scripts/install-packages lint
	@scripts/lint

clean:
	rm -rf build

include packaging/install.mk
