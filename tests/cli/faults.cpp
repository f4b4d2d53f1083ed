// Linked into a copy of the program, this makes one rank, or `all`, go wrong. FAULT_RANK says which, and FAULT how: its
// all-reduces of test data may `corrupt`, be `slow`, or raise a signal (`kill`, `stop`, `interrupt`, `terminate`); or
// `garble` changes a byte in each large TCP write.
#include <rankwire/rankwire.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <string>

namespace {

bool has(std::string_view fault) {
  const char* rank = std::getenv("RANK");
  const std::string_view chosen = std::getenv("FAULT_RANK");
  return rank != nullptr && (chosen == rank || chosen == "all") && fault == std::getenv("FAULT");
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
extern "C" decltype(rw_all_reduce) __real_rw_all_reduce;
extern "C" decltype(sendmsg) __real_sendmsg;

extern "C" rw_status __wrap_rw_all_reduce(rw_comm* comm, const void* in, void* out, size_t count, rw_dtype type,
                                          rw_op op, void* stream) {
  const auto real = __real_rw_all_reduce;
  if (op != RW_SUM) return real(comm, in, out, count, type, op, stream);
  if (has("kill")) std::raise(SIGKILL);
  if (has("stop")) std::raise(SIGSTOP);
  if (has("interrupt") || has("terminate")) {
    std::raise(has("interrupt") ? SIGINT : SIGTERM);
    while (rw_comm_check(comm) == RW_OK) ::usleep(1000);
  }
  if (has("slow")) ::usleep(50'000);
  const rw_status status = real(comm, in, out, count, type, op, stream);
  if (has("corrupt")) *static_cast<unsigned char*>(out) ^= 1;
  return status;
}

extern "C" ssize_t __wrap_sendmsg(int fd, const msghdr* message, int flags) {
  const iovec first = message->msg_iovlen > 0 ? message->msg_iov[0] : iovec{};
  if (first.iov_len < 200'000 || !has("garble")) return __real_sendmsg(fd, message, flags);
  std::string bytes(static_cast<const char*>(first.iov_base), first.iov_len);
  bytes.front() ^= 1;
  return ::send(fd, bytes.data(), bytes.size(), flags);
}
// NOLINTEND(bugprone-reserved-identifier)
