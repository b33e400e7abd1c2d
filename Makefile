# The short way into the Meson build. Each target installs the Debian packages that it lacks.
PYTEST = /usr/bin/python3 -m pytest

.PHONY: all sanitized test test-slow lint clean

all:
	@scripts/install-packages build
	@scripts/configure build
	@ninja -C build

# The program and the unit tests, under ASan and UBSan.
sanitized:
	@scripts/install-packages build test
	@scripts/configure build/sanitize -Dtests=true -Dwerror=true -Doptimization=1 \
		-Db_sanitize=address,undefined
	@ninja -C build/sanitize

test: all sanitized
	@$(PYTEST) -m 'not slow'

test-slow: all sanitized
	@scripts/install-packages slow
	@$(PYTEST) -m slow

lint: sanitized
	@scripts/install-packages lint
	@scripts/lint

clean:
	rm -rf build

include packaging/install.mk
