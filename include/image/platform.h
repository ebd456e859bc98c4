/* This host, as OCI names it. */
#pragma once

#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#define KERNEL_ARCHITECTURE "x86_64"
#define BASE_VARIANT "v1"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#define KERNEL_ARCHITECTURE "aarch64"
#define BASE_VARIANT "v8"
#else
#error "OCI's name for this architecture is missing here"
#endif

#define PLATFORM "linux/" ARCHITECTURE
