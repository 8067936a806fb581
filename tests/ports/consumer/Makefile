# A user's project. STATIC=--static chooses the archives.
LINK = $(CC) $(STATIC) $< $(shell pkg-config $(STATIC) --cflags --libs $(@F:use-%=%)) -o $@

all: $(addprefix $(OUT)/use-,xco xco-mt xco-sched xco-hook xco-sim)

$(OUT)/use-xco $(OUT)/use-xco-mt: ../../abi/consumer.c
	$(LINK)

$(OUT)/use-xco-sched: ../../abi/consumer_sched.c
	$(LINK)

# The hooks need libc to be dynamic, so only this library is static.
$(OUT)/use-xco-hook $(OUT)/use-xco-sim: $(OUT)/use-xco-%: ../../abi/consumer_%.c
	$(CC) $< $(patsubst -lxco-$*,$(if $(STATIC),-l:libxco-$*.a,-lxco-$*), \
		$(shell pkg-config $(STATIC) --cflags --libs xco-$*)) -o $@
