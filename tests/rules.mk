# Turns the descriptions in tests/programs.mk into rules. It needs no more than GNU make 3.81.
#
# An object lies in a folder that is named after a checksum of the command that compiles it. So
# other flags give other objects, and suites that use the same flags share theirs. A file is written
# under a temporary name and then renamed, because another suite may be reading or writing it.
# Programs are not shared: each suite has its own $(OUT).

.SUFFIXES:
.DELETE_ON_ERROR:
.PHONY: FORCE

LIBRARY_NAMES := xco xco-mt xco-sched xco-hook xco-sim
KEYWORDS      := $(LIBRARY_NAMES) static shared unlinked gcc clang
SOURCE_FILES  := %.c %.cpp %.S
LINKER_FLAGS  := -Wl,% -l% -L% -shared -static% -pie -no-pie -r -nostdlib -nostartfiles

# $(call items_of,SPECIFICATION): its words, with each name replaced by what it describes.
items_of = $(call expand,$(subst +, ,$1))
expand   = $(foreach word,$1,$(if $(call is_item,$(word)),$(word),$(call look_up,$(word))))
is_item  = $(filter $(KEYWORDS) -% first:%,$1)$(findstring /,$1)
look_up  = $(if $(filter file,$(origin $1)),$(call expand,$($1)), \
               $(error tests/programs.mk describes no program or variant named '$1'))

# These take a list of items.
choice   = $(lastword $(filter $2,$1))
library  = $(call choice,$1,$(LIBRARY_NAMES))
paths    = $(patsubst ./%,$(OUT)/%,$(filter-out -% first:% !%,$1))
listed   = $(wildcard $(filter $(SOURCE_FILES),$(call paths,$1)))
varied   = $(foreach path,$(filter c_tests/%,$1),$(if $(findstring +,$(path)),$(path)))
sources  = $(sort $(filter-out $(patsubst !%,%,$(filter !%,$1)),$(call listed,$1)))
helpers  = $(filter %.so %.a,$(patsubst ./%,%,$(filter ./%,$(patsubst first:%,%,$1))))
cxx_of   = $(if $(filter gcc,$1),g++,$(if $1,clang++,$(CXX)))

# $(call compiler,ITEMS,FILES): the command for C++ if one of the files is C++, or else that for C.
compiler = $(strip $(if $(filter %.cpp,$2), \
    $(call cxx_of,$(call choice,$1,gcc clang)) $(filter -std=c++%,$1), \
    $(or $(call choice,$1,gcc clang),$(CC)) -std=c11) \
    -Wall -Wextra -Werror $(CFLAGS) -Iplatform/$(PLATFORM) -Ic_tests \
    $(if $(filter-out xco,$(call library,$1)),-DXCO_MT) \
    $(filter-out $(LINKER_FLAGS) -std=c++%,$(filter -%,$1)) -Iinclude)

absolute   = '$(if $(filter /%,$1),,$(CURDIR)/)$1'
for_linker = $(foreach item,$1,$(if $(filter ./%.so ./%.a,$(item)), \
    $(call absolute,$(item:./%=$(OUT)/%)),$(filter $(LINKER_FLAGS),$(item))))
linked     = $(if $(filter unlinked,$1),,$(call library,$1))
# Windows finds a DLL on the PATH instead.
# The libraries under test come before any that LD_LIBRARY_PATH leads to.
OWN_FIRST := $(if $(filter Linux,$(shell uname -s)),-Xlinker --disable-new-dtags)
RUN_PATH   = $(if $(EXE),,-Wl,-rpath,$(call absolute,$(LIBDIR)) $(OWN_FIRST))
library_arguments = $(foreach name,$(call linked,$1), \
    $(if $(filter shared,$(call choice,$1,static shared)), \
        -L$(LIBDIR) -l$(name) $(RUN_PATH),$(LIBDIR)/lib$(name).a))
link_arguments = $(call for_linker,$(patsubst first:%,%,$(filter first:%,$1))) \
    $(call library_arguments,$1) $(call for_linker,$1) \
    $(if $(filter-out xco xco-mt,$(call linked,$1)),$(SCHED_LIBS))

checksum = $(firstword $(shell echo $1 | cksum))

# $(call object_rule,FOLDER,COMMAND). FILE.cases names the cases in a source file. Macros put many
# of those names together, so it takes the preprocessor to find them.
define object_rule
$1/%.o: %
	@mkdir -p $$(@D)
	$2 -MMD -MP -MT $$@ -MF $$@.$$$$$$$$.d -c $$< -o $$@.$$$$$$$$ && \
		mv $$@.$$$$$$$$.d $$@.d && mv $$@.$$$$$$$$ $$@
$1/%.cases: %
	@mkdir -p $$(@D)
	$2 -MMD -MP -MT $$@ -MF $$@.$$$$$$$$.d -E $$< -o $$@.$$$$$$$$.i && \
		{ grep -o 'test_register_[A-Za-z0-9_]*' $$@.$$$$$$$$.i | cut -c 15- >$$@.$$$$$$$$; } && \
		rm $$@.$$$$$$$$.i && mv $$@.$$$$$$$$.d $$@.d && mv $$@.$$$$$$$$ $$@
endef

# $(call objects,ITEMS,FILES): the objects of files in one language. It also defines their rule.
objects    = $(if $2,$(call objects_by,$(call compiler,$1,$2),$2))
objects_by = $(foreach folder,$(OBJECTS)/$(call checksum,$1), \
    $(eval $(call object_rule,$(folder),$1)) $(2:%=$(folder)/%.o))
all_objects = $(strip \
    $(call objects,$1,$(filter-out %.cpp,$(call sources,$1))) \
    $(call objects,$1,$(filter %.cpp,$(call sources,$1))) \
    $(foreach file,$(call varied,$1),$(call varied_object,$1,$(subst +, ,$(file)))))
varied_object = $(call objects,$1 $(call expand,$(wordlist 2,$(words $2),$2)),$(firstword $2))

# $(call program_rule,FILE,INPUTS,COMMAND,STAMP): the stamp's name holds the command's checksum.
define program_rule
$1: $2 $(if $(wildcard $4),,FORCE)
	@rm -rf $(dir $4) && mkdir -p $(dir $4)
	$3 -o $$@
	@touch $4
-include $(wildcard $(patsubst %,%.d,$(filter %.o,$2)))
endef

# $(call declare,SPECIFICATION): defines the rules of a program, and of the helpers that it links.
declare = $(if $(filter $1,$(DECLARED)),,$(eval DECLARED += $1) \
    $(call declare_items,$1,$(call items_of,$1)))
declare_items = $(call declare_objects,$1,$2,$(call all_objects,$2)) \
    $(foreach helper,$(filter %.so,$(call helpers,$2)),$(call declare,$(helper)))
declare_objects = $(call declare_command,$1, \
    $3 $(addprefix $(OUT)/,$(call helpers,$2)) \
        $(foreach name,$(call linked,$2),$(wildcard $(LIBDIR)/lib$(name).*)), \
    $(strip $(call compiler,$2,$(3:.o=)) $3 $(call link_arguments,$2)))
declare_command = $(eval $(call program_rule,$(OUT)/$1$(EXE),$2,$(strip $3),$(strip \
    $(OUT)/.commands/$1$(EXE)/$(call checksum,$3))))

DECLARED :=
ifdef CASES_OF
# Prints the names of the cases in these programs, which is much quicker than building them. A
# file that needs a generated header is left out, since its suite has yet to write that.
LISTS := $(patsubst %.o,%.cases,$(foreach name,$(CASES_OF),\
    $(call all_objects,$(filter-out %+generated,$(call items_of,$(name))))))
-include $(wildcard $(LISTS:%=%.d))
.PHONY: list-cases
list-cases: $(LISTS)
	@cat $^
else
$(if $(MAKECMDGOALS),,$(error name a program of tests/programs.mk))
$(foreach goal,$(MAKECMDGOALS),$(call declare,$(goal)))
.PHONY: $(MAKECMDGOALS)
$(MAKECMDGOALS): %: $(OUT)/%$(EXE)
endif
