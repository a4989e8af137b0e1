/* poison.h: marks bytes that no code may touch, for AddressSanitizer. Without that it does nothing. */
#ifndef GT_POISON_H
#define GT_POISON_H

#if defined __SANITIZE_ADDRESS__ /* GCC's way to tell */
#define GT_SANITIZED 1
#elif defined __has_feature /* and clang's */
#if __has_feature(address_sanitizer)
#define GT_SANITIZED 1
#endif
#endif

#ifdef GT_SANITIZED
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes)
#endif
#endif
