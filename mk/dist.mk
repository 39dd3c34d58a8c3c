# The PGXN archive, made from the last commit, and the tests of every package.

DIST_DIR = build
DIST_NAME = $(EXTENSION)-$(EXTVERSION)

.PHONY: dist check-packages

dist:
	mkdir -p '$(DIST_DIR)'
	git archive --prefix=$(DIST_NAME)/ --output='$(DIST_DIR)/$(DIST_NAME).zip' HEAD

check-packages:
	test/suites/packages archive clone deb
