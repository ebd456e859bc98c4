# Building. tasks.mk runs, tests and checks the result, and packaging/install.mk installs it.
VERSION := 0.1.0
BUILD ?= build
PREFIX ?= /usr/local

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla -Wundef -Wno-unused-parameter -Werror
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -DSANDBOXD_VERSION='"$(VERSION)"' -iquote include \
	-isystem /usr/include/libnl3
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection -ffunction-sections \
	-fdata-sections
LINKING := -Wl,-z,relro,-z,now,--as-needed,--gc-sections

# AddressSanitizer cannot be linked statically. The static programs get UBSan alone, which traps;
# their unit tests link the same sources dynamically, with both.
ifdef SANITIZE
CHECKS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
STATIC_CHECKS := -fsanitize=undefined -fsanitize-undefined-trap-on-error
CHECKS += $(if $(FUZZ),-fsanitize=fuzzer-no-link)
else
CHECKS := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
STATIC_CHECKS := $(CHECKS)
endif

COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) $(CFLAGS) $(LINKING) $(LDFLAGS)

sources = $(wildcard $(addsuffix /*.c,$1))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(call sources,$1))
# Only the sanitizers need the static programs compiled apart.
static_objects = $(patsubst %.c,$(BUILD)/$(if $(SANITIZE),static,obj)/%.o,$(call sources,$1))

LIBEXEC := $(BUILD)/libexec/sandboxd
COMMAND := $(BUILD)/bin/sandboxd
DYNAMIC := launcher control gateway fetch dockerfile depot courier packer
STATIC := runner layer probe
HELPERS := $(addprefix $(LIBEXEC)/sandboxd-,$(DYNAMIC) $(STATIC))

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:

all: $(COMMAND) $(HELPERS)

# The folders and the libraries of each program. Folders are listed from the bottom up: each may call
# only those before it and those of `common`, as `make lint` checks. A program gets only the objects
# that it uses, and a static one draws on `base` alone.
base_DIRS := $(addprefix common/,base crypto protocol state)
policy_DIRS := policy
policy_LIBS := -lpcre2-8 -lcjson -lm
common_DIRS := $(base_DIRS) common/loop common/http policy common/rules common/settings common/image common/image/build common/sandbox
common_LIBS := -luv -lnettle $(policy_LIBS)
cli_DIRS := sandboxd/supervisor sandboxd/cli
# One more shared library would slow every command, and only builds need this one.
cli_LIBS := -luv -l:libnettle.a $(policy_LIBS)
launcher_DIRS := sandboxd/launcher
launcher_LIBS := -lseccomp -lcap -lnl-3
control_DIRS := $(addprefix sandboxd/control/,core tenant snapshot volume builds pool \
	agents/client agents/memory agents/skills agents api api/commands api/files api/ports e2b \
	fleet/directory fleet fleet/api) sandboxd/control
control_LIBS := -lseccomp -lcurl -lsqlite3 -lmicrohttpd -lgnutls $(common_LIBS)
gateway_DIRS := sandboxd/gateway/tls sandboxd/gateway
gateway_LIBS := -lseccomp -lcurl -lmbedtls -lmbedx509 -lmbedcrypto $(common_LIBS)
fetch_DIRS := sandboxd/fetch
fetch_LIBS := -lcurl -lnettle $(policy_LIBS)
dockerfile_DIRS := sandboxd/dockerfile
dockerfile_LIBS := -lcjson -lm
depot_DIRS := sandboxd/depot
depot_LIBS := $(common_LIBS)
courier_DIRS := sandboxd/courier
courier_LIBS := -lseccomp -lcurl -lexpat -lnettle
packer_DIRS := sandboxd/packer
packer_LIBS := -lseccomp -lzstd -lnettle
runner_DIRS := runner/jobs runner/tools runner
probe_DIRS := sandboxd/probe
probe_LIBS := -lseccomp
layer_DIRS := sandboxd/layer/trees sandboxd/layer/files sandboxd/layer
layer_LIBS := -larchive -lzstd -lz -llzma -lbz2 -lnettle -lacl

archives = $(BUILD)/obj/$1.a $(BUILD)/obj/common.a

$(BUILD)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) $(CHECKS) -c $< -o $@

$(BUILD)/static/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) $(STATIC_CHECKS) -c $< -o $@

$(BUILD)/obj/policy/builtin.o: $(wildcard policy/builtin/*.json)

$(BUILD)/obj/%.a: $$(call objects,$$($$*_DIRS))
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/static/%.a: $$(call static_objects,$$($$*_DIRS))
	@mkdir -p $(@D) && rm -f $@
	$(AR) rcs $@ $^

$(COMMAND): $(call archives,cli)
	@mkdir -p $(@D)
	$(LINK) $(CHECKS) -pie $^ $(cli_LIBS) -o $@

$(DYNAMIC:%=$(LIBEXEC)/sandboxd-%): $(LIBEXEC)/sandboxd-%: $$(call archives,$$*)
	@mkdir -p $(@D)
	$(LINK) $(CHECKS) -pie $^ $($*_LIBS) -o $@
	@chmod 755 $@

$(STATIC:%=$(LIBEXEC)/sandboxd-%): $(LIBEXEC)/sandboxd-%: $(BUILD)/static/%.a $(BUILD)/static/base.a
	@mkdir -p $(@D)
	$(LINK) $(STATIC_CHECKS) -static-pie -Wl,--strip-debug $^ $($*_LIBS) -o $@

# A NAME_test.c under tests/unit/PART is a cmocka program. The other sources beside it are helpers.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*/*_test.c tests/unit/*/*/*_test.c))
part_of = $(firstword $(subst /, ,$1))
test_helpers = $(filter-out %_test.o,$(call objects,tests/unit/$(patsubst %/,%,$(dir $1))))

$(BUILD)/obj/tests/%.o: LANGUAGE += -iquote .
$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $$(call test_helpers,$$*) \
		$$(call archives,$$(call part_of,$$*))
	@mkdir -p $(@D)
	$(LINK) $(CHECKS) -pie $^ $($(call part_of,$*)_LIBS) -lcmocka -o $@

clean:
	rm -rf $(BUILD)

-include tasks.mk packaging/install.mk tests/fuzz/fuzz.mk
-include $(shell find $(BUILD)/obj $(BUILD)/static -name '*.d' 2>/dev/null)
