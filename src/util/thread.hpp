#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

namespace rw {

/// Starts a library thread. It takes no signals, which belong to the application.
template <class Body>
std::thread start_thread(const char* name, Body body) {
  struct SignalsBlocked {
    SignalsBlocked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  } const while_starting;
  return std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    body();
  });
}

}  // namespace rw
