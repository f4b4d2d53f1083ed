// Errors as values. Success is a null pointer, so it costs nothing on the data path.
#pragma once

#include <fmt/format.h>
#include <rankwire/rankwire.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rw {

/// What went wrong, where some caller acts on more than the status. Nothing reads that from the message.
enum class ErrorCause : std::uint8_t {
  kOther,
  kBuiltWithoutCuda,
  kNoKernelsForGpu,  ///< The GPU is sound, but this build has no code that its driver can run.
  kWrongBytes,       ///< A transfer reported success, and delivered other bytes.
  kLateRank,         ///< A wait is overdue only because ranks that are alive have not made the call.
};

struct Error {
  rw_status code = RW_OK;
  std::string message;
  std::vector<int> ranks = {};  ///< The ranks at fault, where that is known.
  std::uint64_t call = 0;       ///< The number of the call that failed; 0 if none did.

  std::string operation = {};  ///< Such as "all_reduce #5", if the message begins with that.
  ErrorCause cause = ErrorCause::kOther;
  int error_number = 0;             ///< The errno behind it, if any.
  bool is_passed_on = false;        ///< From another communicator, so its message is complete.
  std::uint32_t context_bytes = 0;  ///< How much of the message in_context() has put in front.

  /// The message as it was first made.
  std::string reason() const { return message.substr(std::min<std::size_t>(context_bytes, message.size())); }

  void fields(auto& archive) {
    archive(code, message, ranks, call, operation, cause, error_number, is_passed_on, context_bytes);
  }
};

/// The same error, with `context` in front of its message.
Error in_context(std::string_view context, Error error);

class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(Error error) : error_(std::make_shared<const Error>(std::move(error))) {}

  bool ok() const { return error_ == nullptr; }
  rw_status code() const { return ok() ? RW_OK : error_->code; }
  ErrorCause cause() const { return ok() ? ErrorCause::kOther : error_->cause; }
  int error_number() const { return ok() ? 0 : error_->error_number; }
  std::string message() const { return ok() ? std::string() : error_->message; }
  const Error& error() const { return *error_; }

 private:
  std::shared_ptr<const Error> error_;
};

/// A value, or the reason why there is none.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Status failure) : status_(std::move(failure)) {}
  Result(Error error) : status_(std::move(error)) {}

  bool ok() const { return value_.has_value(); }
  const Status& status() const { return status_; }
  T& operator*() { return *value_; }
  const T& operator*() const { return *value_; }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }

 private:
  std::optional<T> value_;
  Status status_;
};

template <class... Arguments>
[[gnu::cold, gnu::noinline]] Error make_error(rw_status code, fmt::format_string<Arguments...> format,
                                              Arguments&&... arguments) {
  return {code, fmt::format(format, std::forward<Arguments>(arguments)...)};
}

template <class... Arguments>
Error invalid_argument(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  return make_error(RW_ERROR_INVALID_ARGUMENT, format, std::forward<Arguments>(arguments)...);
}

/// "cannot <action>: <what errno says>".
Error system_error(std::string_view action, int number = errno);

/// "rank 2", or "rank 1, rank 3 and rank 4". Each is spelled out so that a log can be searched for one.
std::string name_ranks(const std::vector<int>& ranks);

/// From a communicator's ranks to the job's numbers for them, which are the ones that messages give.
class RankNumbers {
 public:
  RankNumbers() = default;
  explicit RankNumbers(std::vector<int> in_job) : in_job_(std::make_shared<std::vector<int>>(std::move(in_job))) {}

  /// What is no rank stays as it is.
  int operator()(int rank) const {
    return in_job_ && rank >= 0 && rank < std::ssize(*in_job_) ? (*in_job_)[rank] : rank;
  }

  /// Ascending.
  std::vector<int> of(std::vector<int> ranks) const;
  std::string name(const std::vector<int>& ranks) const { return name_ranks(of(ranks)); }

 private:
  std::shared_ptr<const std::vector<int>> in_job_;
};

}  // namespace rw

/// Returns from the enclosing function if the Status is a failure.
#define RW_TRY(expression)                                           \
  do {                                                               \
    if (::rw::Status tried = (expression); !tried.ok()) [[unlikely]] \
      return tried;                                                  \
  } while (false)

#define RW_JOIN_TOKENS(a, b) a##b
#define RW_JOIN(a, b) RW_JOIN_TOKENS(a, b)

/// RW_ASSIGN(auto file, open(...)); takes a Result's value, or returns its failure.
#define RW_ASSIGN(target, expression)                                               \
  auto RW_JOIN(result_, __LINE__) = (expression);                                   \
  if (!RW_JOIN(result_, __LINE__).ok()) return RW_JOIN(result_, __LINE__).status(); \
  target = std::move(*RW_JOIN(result_, __LINE__))  // NOLINT(bugprone-macro-parentheses): may be a declaration
