// What lies behind a handle that the program holds. The handle is NCCL's own wherever NCCL has made one, so the
// functions that we know nothing of need only forwarding.
#pragma once

#include <condition_variable>
#include <forward_list>

#include "dropin/nccl_start.hpp"
#include "dropin/session.hpp"

namespace rw::dropin {

class Rank : public std::enable_shared_from_this<Rank> {
 public:
  struct Setup {
    int rank;
    int size;
    std::uint64_t communicator;  ///< The same on all of its ranks.
    std::shared_ptr<const vendor::cuda::CudaDevice> device;
    Settings settings;
    bool is_blocking;
  };

  /// Enters it in the process's table, under NCCL's handle, or else under one of its own.
  static std::shared_ptr<Rank> open(Setup setup, ncclComm_t nccls_handle, std::unique_ptr<NcclStart> nccl_start);
  Rank(Setup setup, ncclComm_t nccls_handle, std::unique_ptr<NcclStart> nccl_start);

  /// Null for a handle that only NCCL knows.
  static std::shared_ptr<Rank> find(ncclComm_t handle);
  static std::vector<std::shared_ptr<Rank>> all();

  const Setup& setup() const { return setup_; }
  ncclComm_t handle() const { return handle_; }

  // ---- Creation and splits, which a non-blocking program does not wait for ----

  /// Runs `step` on another thread, after the earlier ones.
  void in_background(std::function<ncclResult_t()> step);

  /// The result of the latest step. Unless the communicator is blocking, this may be that it is in progress.
  ncclResult_t outcome();
  void await_steps() { session(); }

  /// Null if NCCL runs every call unrecorded. The first waits for the steps, and the second is for them.
  std::shared_ptr<Session> session();
  std::shared_ptr<Session> session_so_far();
  void set_session(std::shared_ptr<Session> session);

  // ---- NCCL's side ----

  /// Whether NCCL's communicator is, or is becoming, more than a handle.
  bool uses_nccl() const { return uses_nccl_; }
  bool may_use_nccl() const { return nccl_start_ != nullptr; }
  void start_nccl();
  void leave_nccl_behind() { uses_nccl_ = false; }
  /// A blocking creation that still waits cannot be aborted safely in every version, so that one is left.
  bool has_left_nccl_started() const { return !uses_nccl_ && nccl_start_ && nccl_start_->ended(); }

  /// In progress until NCCL's creation, or its latest split, has ended.
  ncclResult_t nccl_state();
  ncclResult_t await_nccl();

  /// For the handle that a split gives. NCCL may write there until this communicator has ended.
  ncclComm_t* place_for_child() { return &children_.emplace_front(); }

  // ---- Operations that the program has made ----

  void add_factor(int op, const reduce::Factor& factor);
  int add_factor(const reduce::Factor& factor);
  std::optional<reduce::Factor> factor_of(int op);
  bool remove_factor(int op);

  // ---- The end ----

  bool is_closed() const { return is_closed_; }

  /// Takes it out of the table, after which nothing of ours calls NCCL with its handle. With a grace, that is an abort.
  void close(std::optional<Duration> grace);

  /// Frees our side in the background. The ranks wait for each other in that, and one thread may be ending them all.
  void free_in_background();
  void await_freeing() const;

 private:
  void release(Duration grace);
  static void leave_at_exit(int status, void* context);

  const Setup setup_;
  std::array<std::uint64_t, 8> blank_{};  ///< Our own handle points here, so NCCL's check of a handle refuses it.
  ncclComm_t handle_;
  const std::unique_ptr<NcclStart> nccl_start_;
  std::atomic<bool> uses_nccl_;
  std::atomic<bool> is_closed_ = false;
  std::forward_list<ncclComm_t> children_;

  std::mutex mutex_;  ///< Guards all that follows, and our own calls of NCCL with the handle.
  std::condition_variable step_ended_;
  std::uint64_t steps_begun_ = 0;
  std::uint64_t steps_ended_ = 0;
  ncclResult_t outcome_ = vendor::ncclSuccess;
  std::shared_ptr<Session> session_;
  std::map<int, reduce::Factor> factors_;
};

}  // namespace rw::dropin
