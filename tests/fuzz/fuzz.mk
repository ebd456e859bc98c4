# tests/fuzz/NAME.c is a libFuzzer target. Each is linked with one part of sandboxd.
FUZZ_TARGETS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/*.c))
challenge_PART := fetch
connect_frames_PART := control
dns_PART := gateway
dockerfile_PART := dockerfile
etcd_news_PART := control
event_stream_PART := control
gateway_http_PART := gateway
glob_PART := runner
http_reply_PART := common
json_PART := policy
launcher_requests_PART := launcher
manifest_PART := depot
multipart_PART := control
runner_replies_PART := control
runner_requests_PART := runner
runner_requests_WRAPPED := command_start task_start_file_tool task_start_prepare bash_call \
	bash_close port_pass_socket shutdown_begin kill
store_xml_PART := courier
stored_object_PART := packer
tls_hello_PART := gateway

$(FUZZ_TARGETS): $(BUILD)/tests/fuzz/%: $(BUILD)/obj/tests/fuzz/%.o \
		$$(call archives,$$($$*_PART))
	@mkdir -p $(@D)
	$(LINK) $(CHECKS) -fsanitize=fuzzer -pie $($*_WRAPPED:%=-Wl,--wrap=%) $^ $($($*_PART)_LIBS) -o $@

.PHONY: fuzz-programs
fuzz-programs: $(FUZZ_TARGETS)
