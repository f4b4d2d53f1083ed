#include "algorithms/verifier.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <numeric>
#include <random>
#include <stdexcept>

#include "transport/channel.hpp"

namespace rw::test {
namespace {

struct Violation : std::runtime_error {
  using runtime_error::runtime_error;
};

void require(bool condition, const char* otherwise) {
  if (!condition) throw Violation(otherwise);
}

struct Message {
  std::vector<std::string> blocks;
  bool is_loan = false;
  bool is_partial = false;
};

struct Direction {
  std::deque<Message> in_slots;
  std::deque<std::string> replies;
  std::size_t open_loans = 0;
};

struct Rank {
  const algorithms::Schedule* schedule = nullptr;
  int round = 0;
  std::size_t cursor = 0;
  bool is_done = false;
  std::map<std::pair<int, int>, std::string> output;  ///< By block and chunk.
  std::map<int, std::string> scratch;
};

class Machine {
 public:
  explicit Machine(const Scenario& scenario) : scenario_(scenario), ranks_(scenario.schedules.size()) {
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) ranks_[rank].schedule = &scenario.schedules[rank];
  }

  void run() {
    std::mt19937 random(scenario_.seed);
    std::vector<int> order(ranks_.size());
    std::iota(order.begin(), order.end(), 0);
    for (bool moved = true; moved;) {
      moved = false;
      std::shuffle(order.begin(), order.end(), random);
      for (const int rank : order) {
        for (auto turns = 1 + random() % 64; turns > 0 && take_turn(rank); --turns) moved = true;
      }
    }
    for (const Rank& rank : ranks_) require(rank.is_done, "deadlock");
    for (const auto& [ends, direction] : directions_) {
      require(direction.in_slots.empty() && direction.open_loans == 0, "a message or a reply is left over");
    }
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) check_output(rank);
  }

 private:
  void check_output(int rank) {
    for (int block = 0; block < scenario_.output_blocks; ++block) {
      for (int chunk = 0; chunk < scenario_.chunks; ++chunk) {
        const std::string actual = ranks_[rank].output[{block, chunk}];
        if (actual == scenario_.expected(rank, block, chunk)) continue;
        throw Violation(
            fmt::format("wrong output: rank {}, block {}, chunk {} holds '{}'", rank, block, chunk, actual));
      }
    }
  }

  /// As in the interpreter, a single chunk ignores the lags.
  int lag(int rounds) const { return scenario_.chunks > 1 ? rounds : 0; }

  bool take_turn(int rank) {
    Rank& state = ranks_[rank];
    const algorithms::Schedule& schedule = *state.schedule;
    if (state.is_done) return false;
    if (state.cursor == schedule.steps.size()) {
      state.cursor = 0;
      state.scratch.clear();
      if (++state.round < scenario_.chunks + lag(schedule.depth())) return true;
      state.round = 0;
      state.is_done = !schedule.sequel;
      if (schedule.sequel) state.schedule = schedule.sequel.get();
      return true;
    }
    const algorithms::Step& step = schedule.steps[state.cursor];
    require(state.cursor == 0 || step.lag >= schedule.steps[state.cursor - 1].lag, "a lag falls");
    require(step.width <= schedule.width && (!step.partial || schedule.has_partials), "a message overflows its slot");
    const int chunk = state.round - lag(step.lag);
    if (chunk >= 0 && chunk < scenario_.chunks && !run_step(rank, step, chunk)) return false;
    ++state.cursor;
    return true;
  }

  bool run_step(int rank, const algorithms::Step& step, int chunk) {
    const auto nth = [](algorithms::Range range, int i) { return range.block += i, range; };
    if (step.action == algorithms::Action::kSend || step.action == algorithms::Action::kSendKeepSlot) {
      Direction& out = direction(rank, step.peer);
      if (out.in_slots.size() == transport::Channel::kSureWindow) return false;
      require(out.open_loans < transport::Channel::kSlots &&
                  (step.action == algorithms::Action::kSendKeepSlot || out.open_loans == 0),
              "a lent slot is overwritten");
      Message message{{}, step.action == algorithms::Action::kSendKeepSlot, step.partial};
      for (int i = 0; i < step.width; ++i) message.blocks.push_back(read(rank, nth(step.from, i), chunk));
      out.open_loans += message.is_loan ? 1 : 0;
      out.in_slots.push_back(std::move(message));
    } else if (step.action == algorithms::Action::kReceive) {
      if (direction(step.peer, rank).in_slots.empty()) return false;
      const Message message = take(step.peer, rank, step.width, false, false);
      for (int i = 0; i < step.width; ++i) write(rank, nth(step.to, i), chunk, message.blocks[i]);
    } else if (step.action == algorithms::Action::kReceiveReply) {
      Direction& out = direction(rank, step.peer);
      if (out.replies.empty()) return false;
      write(rank, step.to, chunk, out.replies.front());
      out.replies.pop_front();
      --out.open_loans;
    } else if (step.action == algorithms::Action::kCopy) {
      write(rank, step.to, chunk, read(rank, step.from, chunk));
    } else {
      return run_fold(rank, step, chunk);
    }
    return true;
  }

  bool run_fold(int rank, const algorithms::Step& step, int chunk) {
    for (const algorithms::Range& operand : step.operands) {
      if (operand.place == algorithms::Place::kInbox && direction(operand.peer, rank).in_slots.empty()) return false;
    }
    std::string total;
    for (const algorithms::Range& operand : step.operands) {
      const std::string value = operand.place == algorithms::Place::kInbox
                                    ? take(operand.peer, rank, 1, step.replies, step.resumes && total.empty()).blocks[0]
                                    : read(rank, operand, chunk);
      total = total.empty() ? value : fmt::format("({}+{})", total, value);
    }
    if (!step.partial) total.insert(0, "round");
    for (const algorithms::Range& result : step.results) write(rank, result, chunk, total);
    for (const algorithms::Range& operand : step.operands) {
      if (step.replies && operand.place == algorithms::Place::kInbox)
        direction(operand.peer, rank).replies.push_back(total);
    }
    return true;
  }

  Message take(int from, int to, int width, bool is_loan, bool is_partial) {
    std::deque<Message>& slots = direction(from, to).in_slots;
    Message message = std::move(slots.front());
    slots.pop_front();
    require(std::ssize(message.blocks) == width && message.is_loan == is_loan && message.is_partial == is_partial,
            "a message is not what its receiver expects");
    return message;
  }

  /// Whose memory a range is in.
  int owner(int rank, const algorithms::Range& range) {
    if (range.place != algorithms::Place::kPeerInput && range.place != algorithms::Place::kPeerOutput) return rank;
    direction(rank, range.peer);
    require(!ranks_[range.peer].is_done, "a peer's buffer is used after that peer has returned");
    return range.peer;
  }

  std::string read(int rank, const algorithms::Range& range, int chunk) {
    const int holder = owner(rank, range);
    if (range.place == algorithms::Place::kNothing) return "nothing";
    if (range.place == algorithms::Place::kScratch) return ranks_[rank].scratch[range.block];
    if (range.place == algorithms::Place::kOutput) return ranks_[rank].output[{range.block, chunk}];
    const int alias = scenario_.aliased_output ? scenario_.aliased_output(holder, range.block) : -1;
    const auto overwritten = ranks_[holder].output.find({alias, chunk});
    return overwritten != ranks_[holder].output.end() ? overwritten->second : input_symbol(holder, range.block, chunk);
  }

  void write(int rank, const algorithms::Range& range, int chunk, const std::string& value) {
    require(range.place != algorithms::Place::kInput && range.place != algorithms::Place::kPeerInput,
            "an input is written");
    if (range.place == algorithms::Place::kScratch) {
      require(range.block < scenario_.schedules[rank].width, "the scratch memory overflows");
      ranks_[rank].scratch[range.block] = value;
    } else if (range.place != algorithms::Place::kNothing) {
      ranks_[owner(rank, range)].output[{range.block, chunk}] = value;
    }
  }

  Direction& direction(int from, int to) {
    require(from != to && scenario_.linked(from, to), "a link that does not exist is used");
    return directions_[{from, to}];
  }

  const Scenario& scenario_;
  std::vector<Rank> ranks_;
  std::map<std::pair<int, int>, Direction> directions_;
};

}  // namespace

std::string input_symbol(int rank, int block, int chunk) { return fmt::format("r{}b{}c{}", rank, block, chunk); }

std::string canonical_sum(int size, int block, int chunk) {
  std::string total = input_symbol(0, block, chunk);
  for (int rank = 1; rank < size; ++rank) total = fmt::format("({}+{})", total, input_symbol(rank, block, chunk));
  return "round" + total;
}

std::string verify(const Scenario& scenario) {
  try {
    Machine(scenario).run();
  } catch (const Violation& violation) {
    return violation.what();
  }
  return "";
}

Scenario scenario_of(int size, const Generator& generate) {
  Scenario scenario;
  for (int rank = 0; rank < size; ++rank) scenario.schedules.push_back(generate({rank, size}));
  return scenario;
}

Scenario all_reduce_of(int size, const Generator& generate) {
  Scenario scenario = scenario_of(size, generate);
  scenario.output_blocks = scenario.schedules[0].slices;
  scenario.expected = [size](int, int block, int chunk) { return canonical_sum(size, block, chunk); };
  return scenario;
}

void expect_sound(Scenario scenario, const std::function<int(int, int)>& in_place) {
  for (const int chunks : {1, 2, 21}) {
    for (const auto& alias : {std::function<int(int, int)>(), in_place}) {
      scenario.chunks = chunks;
      scenario.aliased_output = alias;
      ++scenario.seed;
      EXPECT_EQ(verify(scenario), "") << chunks << " chunks, " << (alias ? "in place" : "out of place");
    }
  }
}

}  // namespace rw::test
