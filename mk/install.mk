# `make install` and `make dist`. Every installed file finds the others by relative paths, so the
# tree can be moved, and a tarball is only an installation that has been packed.

# PREFIX, DESTDIR, LIBDIR and STRIP reach the script through the environment, so that no character
# in a path is special to the shell.
DIST_NAME = tdc-$(VERSION)-linux-$(shell uname -m)

.PHONY: install uninstall dist
install: all
	@scripts/install.sh install $(BUILD) $(VERSION) $(SOVERSION)

uninstall:
	@scripts/install.sh uninstall $(BUILD) $(VERSION) $(SOVERSION)

dist: $(BUILD)/$(DIST_NAME).tar.xz

# tdc and libtd each hold LLVM. A dictionary that reaches from one to the other stores much of it once.
$(BUILD)/$(DIST_NAME).tar.xz: all
	$(call say,DIST,$@)
	@rm -rf $(BUILD)/dist
	@DESTDIR= PREFIX=$(BUILD)/dist/$(DIST_NAME) LIBDIR=lib \
		scripts/install.sh install $(BUILD) $(VERSION) $(SOVERSION)
	@tar -C $(BUILD)/dist --sort=name --owner=0 --group=0 --numeric-owner -cf $(BUILD)/dist/all.tar \
		$(DIST_NAME)
	@xz --stdout --threads=1 --lzma2=preset=1,dict=64MiB $(BUILD)/dist/all.tar > $@
	@rm -rf $(BUILD)/dist
