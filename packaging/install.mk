# make install, make uninstall and make deb. The Makefile includes this.
PREFIX ?= /usr/local
BINARY ?= build/truestack
DEB_DIR ?= build

.PHONY: install uninstall deb

# A BINARY given from outside is taken as it is.
install deb: $(if $(filter file,$(origin BINARY)),all)

install:
	@packaging/install "$(BINARY)" "$(DESTDIR)" "$(PREFIX)"

uninstall:
	@packaging/install --remove "$(DESTDIR)" "$(PREFIX)"

deb:
	@packaging/make-deb "$(BINARY)" "$(DEB_DIR)"
