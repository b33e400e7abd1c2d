# make install, make uninstall and make deb. The Makefile includes this.
PREFIX ?= /usr/local
BINARY ?= build/truestack
DEB_DIR ?= build

.PHONY: install uninstall deb packaged

# A BINARY given from outside is taken as it is.
install: $(if $(filter file,$(origin BINARY)),all)
ifeq ($(origin BINARY),file)
deb: BINARY = build/truestack-packaged
deb: packaged
endif

packaged: all
	@scripts/install-packages deb
	@ninja -C build truestack-packaged

install:
	@packaging/install "$(BINARY)" "$(DESTDIR)" "$(PREFIX)"

uninstall:
	@packaging/install --remove "$(DESTDIR)" "$(PREFIX)"

deb:
	@packaging/make-deb "$(BINARY)" "$(DEB_DIR)"
