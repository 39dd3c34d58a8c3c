# The long runs: the ledger campaign and other tests at full size, and the suites under sanitizers.

SOAK_JOBS ?= 10000000
SOAK_FAULTS ?= 500

.PHONY: soak test-long sanitize

soak:
	CAMPAIGN_JOBS=$(SOAK_JOBS) CAMPAIGN_FAULTS=$(SOAK_FAULTS) \
		test/suites/workers test/t/018_campaign.pl

test-long:
	TEST_LONG=1 TEST_TIME_LIMIT=3600 scripts/test

sanitize:
	test/soak/sanitize
