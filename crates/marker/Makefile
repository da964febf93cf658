# make install [PREFIX=DIR] [DESTDIR=DIR] builds and installs libhwtally for C, C++ and Fortran.
# BUILT=DIR takes libraries that Cargo has already built.
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../../Cargo.toml)
BUILT ?= ../../target/release

.PHONY: all install uninstall

all: $(BUILT)/libhwtally_marker.so

# Cargo runs only when a source is newer, so that `make && sudo make install` needs none as root.
../../target/release/libhwtally_marker.so: $(shell find .. -name "*.rs") ../../Cargo.lock
	cargo build --release --locked --package hwtally-marker --target-dir ../../target
	touch $@

install: all
	install -D -m 755 "$(BUILT)/libhwtally_marker.so" "$(DESTDIR)$(LIBDIR)/libhwtally.so.0"
	ln -sf libhwtally.so.0 "$(DESTDIR)$(LIBDIR)/libhwtally.so"
	install -m 644 "$(BUILT)/libhwtally_marker.a" "$(DESTDIR)$(LIBDIR)/libhwtally.a"
	install -D -m 644 -t "$(DESTDIR)$(INCLUDEDIR)" include/hwtally.h include/hwtally.f90
	sed -e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@INCLUDEDIR@|$(INCLUDEDIR)|' -e 's|@VERSION@|$(VERSION)|' hwtally.pc.in \
		| install -D -m 644 /dev/stdin "$(DESTDIR)$(LIBDIR)/pkgconfig/hwtally.pc"

uninstall:
	cd "$(DESTDIR)$(LIBDIR)" && rm -f libhwtally.so.0 libhwtally.so libhwtally.a pkgconfig/hwtally.pc
	cd "$(DESTDIR)$(INCLUDEDIR)" && rm -f hwtally.h hwtally.f90
