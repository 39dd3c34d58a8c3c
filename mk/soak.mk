# The long runs: the ledger campaign at full size, and the suites under sanitizers.

SOAK_JOBS ?= 10000000
SOAK_FAULTS ?= 500

.PHONY: soak sanitize

soak:
	CAMPAIGN_JOBS=$(SOAK_JOBS) CAMPAIGN_FAULTS=$(SOAK_FAULTS) \
		test/suites/workers test/t/018_campaign.pl

sanitize:
	test/soak/sanitize
