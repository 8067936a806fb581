# A user's project. STATIC=--static chooses the archives.
LINK = $(CC) $(STATIC) $< $(shell pkg-config $(STATIC) --cflags --libs $(@F:use-%=%)) -o $@

all: $(OUT)/use-xco $(OUT)/use-xco-mt $(OUT)/use-xco-sched

$(OUT)/use-xco $(OUT)/use-xco-mt: ../../abi/consumer.c
	$(LINK)

$(OUT)/use-xco-sched: ../../abi/consumer_sched.c
	$(LINK)
