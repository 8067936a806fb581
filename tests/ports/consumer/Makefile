# A user's project. STATIC=--static chooses the archives.
LINK = $(CC) $(STATIC) $< $(shell pkg-config $(STATIC) --cflags --libs $(@F:use-%=%)) -o $@

all: $(OUT)/use-xco $(OUT)/use-xco-mt $(OUT)/use-xco-sched $(OUT)/use-xco-hook

$(OUT)/use-xco $(OUT)/use-xco-mt: ../../abi/consumer.c
	$(LINK)

$(OUT)/use-xco-sched: ../../abi/consumer_sched.c
	$(LINK)

# The hooks need libc to be dynamic, so only this library is static.
$(OUT)/use-xco-hook: ../../abi/consumer_hook.c
	$(CC) $< $(patsubst -lxco-hook,$(if $(STATIC),-l:libxco-hook.a,-lxco-hook), \
		$(shell pkg-config $(STATIC) --cflags --libs xco-hook)) -o $@
