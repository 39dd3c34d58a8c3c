# make bench [BENCH='--rounds 1 drain']: see docs/performance.md.
.PHONY: bench
bench:
	bench/run $(BENCH)
