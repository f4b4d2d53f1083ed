// A stream whose work has failed runs nothing more until the handler has been called.
#include <csignal>
#include <future>

#include "comm/device/fixture.hpp"
#include "support/thread_limit.hpp"

namespace rw::test {
namespace {

/// Stands for a program that enqueues an optimizer's step behind a collective.
class Trainer {
 public:
  Trainer(int rank, rw_options options) {
    options.stream_hold = {this, [](void* self, const char* message) { static_cast<Trainer*>(self)->hear(message); }};
    EXPECT_RW_OK(nullptr, create_on_gpu(rank, &comm_, options));
  }
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer() { rw_comm_destroy(comm_); }

  rw_comm*& comm() { return comm_; }

  void enqueue_step(const Workbench& bench) {
    const vendor::cuda::CudaScope scope = bench.device().enter();
    EXPECT_EQ(fake_cuda::enqueue(bench.stream(), [this] { has_stepped_ = true; }), CUDA_SUCCESS);
    is_enqueued_.set_value();
  }

  void expect_held(const Workbench& bench, const testing::Matcher<std::string>& message) {
    ASSERT_EQ(message_.wait_for(std::chrono::seconds(30)), std::future_status::ready) << "the handler was not called";
    EXPECT_THAT(message_.get(), message);
    EXPECT_FINE(bench.device().wait(bench.stream(), Deadline::after(std::chrono::seconds(30))));
    EXPECT_TRUE(has_stepped_) << "a handler that returns lets the stream go on";
  }

  bool has_heard() const { return message_.wait_for(Duration::zero()) == std::future_status::ready; }

 private:
  void hear(const char* message) {
    is_enqueued_.get_future().wait_for(std::chrono::seconds(10));
    sleep_seconds(0.2);
    EXPECT_FALSE(has_stepped_) << "the stream went on after its call had failed";
    heard_.set_value(message);
  }

  rw_comm* comm_ = nullptr;
  std::atomic<bool> has_stepped_ = false;
  std::promise<void> is_enqueued_;
  std::promise<std::string> heard_;
  std::future<std::string> message_ = heard_.get_future();
};

void train(const GpuJob& job, const std::function<void(Trainer&, Workbench&)>& body) {
  on_machine(job, [&](int rank) {
    Trainer trainer(rank, job.options);
    with_workbench(trainer.comm(), rank, [&](Workbench& bench) { body(trainer, bench); });
  });
}

void await_failure_of(const Workbench& bench) {
  for (int tries = 0; tries < 30 && await_failure(bench.comm()) == RW_OK;) ++tries;
}

class HeldStream : public testing::TestWithParam<Forced> {};

TEST_P(HeldStream, FollowsATimeout) {
  train({2, GetParam().variables({{"RANKWIRE_TIMEOUT", "2"}})}, [](Trainer& trainer, Workbench& bench) {
    EXPECT_FINE(compare_sums(bench, 100));
    if (bench.rank() == 1) {
      await_failure_of(bench);
      sleep_seconds(0.3);
      EXPECT_FALSE(trainer.has_heard()) << "this rank had no work on its GPU";
      return;
    }
    ASSERT_RW_OK(bench.comm(), sum(bench));
    trainer.enqueue_step(bench);
    trainer.expect_held(bench, HasSubstr("all_reduce 2"));
  });
}

TEST_P(HeldStream, FollowsADeathThatTheHostSawFirst) {
  const SharedMoment enqueued;
  train({.size = 2, .variables = GetParam().variables(), .victims = {1}}, [&](Trainer& trainer, Workbench& bench) {
    if (bench.rank() == 1) {
      enqueued.await();
      ::raise(SIGKILL);
    }
    ASSERT_RW_OK(bench.comm(), rw_recv(bench.comm(), bench.memory(), 100, RW_F32, 1, bench.stream()));
    trainer.enqueue_step(bench);
    enqueued.mark();
    trainer.expect_held(bench, HasSubstr("rank 1 died"));
  });
}

// Only the send is to the rank that dies, but the receive that is given up with it has no data either.
TEST_P(HeldStream, FollowsAFailureOfAnIndependentSend) {
  const SharedMoment enqueued;
  const GpuJob job{.size = 3, .variables = GetParam().variables(), .victims = {2}};
  train(with_independent_sends(job), [&](Trainer& trainer, Workbench& bench) {
    if (bench.rank() == 1) return await_failure_of(bench);
    if (bench.rank() == 2) {
      enqueued.await();
      ::raise(SIGKILL);
    }
    const Application other(bench.rank());
    ASSERT_RW_OK(bench.comm(), rw_send(bench.comm(), bench.memory(), 100, RW_U8, 2, other.stream()));
    ASSERT_RW_OK(bench.comm(), rw_recv(bench.comm(), bench.memory() + 100, 100, RW_U8, 1, bench.stream()));
    trainer.enqueue_step(bench);
    enqueued.mark();
    trainer.expect_held(bench, HasSubstr("rank 2 died"));
    other.wait();
  });
}

TEST_P(HeldStream, FollowsAGraphThatIsLaunchedAfterTheFailure) {
  train({2, GetParam().variables()}, [](Trainer& trainer, Workbench& bench) {
    const gpu::Graph graph = must(bench.capture([&] { return sum(bench); }));
    rw_barrier(bench.comm(), nullptr);
    if (bench.rank() == 1) return void(rw_comm_abort(bench.comm(), "enough"));
    await_failure_of(bench);
    sleep_seconds(0.1);
    must(bench.launch(graph, bench.stream()));
    trainer.enqueue_step(bench);
    trainer.expect_held(bench, testing::MatchesRegex(
                                   "rank 1 aborted the communicator: enough \\(rank 1 is process [0-9]+ on [^ ]+\\)"));
  });
}

INSTANTIATE_TEST_SUITE_P(Paths, HeldStream, testing::Values(kPeer, kNccl, kProxy), name_of_path);

// NCCL would finish these calls, and may then have shared its scratch with another.
TEST(HeldStreams, FollowNcclsCallsThatEveryRankLaunchesAfterTheFailure) {
  train({2, kNccl.variables()}, [](Trainer& trainer, Workbench& bench) {
    const gpu::Graph graph = must(bench.capture([&] { return sum(bench); }));
    rw_barrier(bench.comm(), nullptr);
    if (bench.rank() == 1) rw_comm_abort(bench.comm(), "enough");
    await_failure_of(bench);
    sleep_seconds(0.5);  // for the watcher to learn of it
    must(bench.launch(graph, bench.stream()));
    trainer.enqueue_step(bench);
    trainer.expect_held(bench, HasSubstr("enough"));
  });
}

TEST(HeldStreams, OutlastALimitOnThreads) {
  train({2, kPeer.variables()}, [](Trainer& trainer, Workbench& bench) {
    const gpu::Graph graph = must(bench.capture([&] { return sum(bench); }));
    if (bench.rank() == 0) threads_left = 0;
    rw_barrier(bench.comm(), nullptr);
    if (bench.rank() == 1) return void(rw_comm_abort(bench.comm(), "enough"));
    await_failure_of(bench);
    sleep_seconds(0.3);
    threads_left = INT_MAX;  // The fake GPU's blocks are threads too.
    must(bench.launch(graph, bench.stream()));
    trainer.enqueue_step(bench);
    trainer.expect_held(bench, HasSubstr("enough"));
  });
}

TEST(HeldStreams, AreWatchedWhileASplitIsDestroyed) {
  const SharedMoment enqueued;
  train({2}, [&](Trainer& trainer, Workbench& parent) {
    rw_comm* child = nullptr;
    ASSERT_RW_OK(parent.comm(), rw_comm_split(parent.comm(), 0, 0, &child));
    if (parent.rank() == 0) {
      // The call has yet to start when its communicator fails, and when that is destroyed.
      const vendor::cuda::CudaScope scope = parent.device().enter();
      fake_cuda::enqueue(parent.stream(), [] { sleep_seconds(2); });
      ASSERT_RW_OK(child, rw_barrier(child, parent.stream()));
      trainer.enqueue_step(parent);
      rw_comm_abort(child, "enough");
      enqueued.mark();
    }
    enqueued.await();
    rw_comm_destroy(child);
    if (parent.rank() == 0) trainer.expect_held(parent, HasSubstr("enough"));
  });
}

}  // namespace
}  // namespace rw::test
