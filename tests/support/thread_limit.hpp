// Replaces pthread_create, so only one file of a program includes it.
#pragma once

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <climits>

namespace rw::test {
inline std::atomic<int> threads_left = INT_MAX;
}  // namespace rw::test

extern "C" [[gnu::visibility("default")]] int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                                             void* (*body)(void*), void* argument) {
  static const auto kReal = reinterpret_cast<decltype(&pthread_create)>(::dlsym(RTLD_NEXT, "pthread_create"));
  return rw::test::threads_left-- > 0 ? kReal(thread, attributes, body, argument) : EAGAIN;
}
