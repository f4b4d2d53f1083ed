#include "rankwire/bench/table.hpp"

#include "rankwire/files/printable.hpp"
#include "rankwire/model/units.hpp"

namespace rw::tool::bench {
namespace {

/// Eight columns, with fewer decimals as the time grows.
std::string show_time(double time_us) {
  return fmt::format("{:8.{}f}", time_us, time_us >= 10000 ? 0 : time_us >= 100 ? 1 : 2);
}

}  // namespace

std::string BenchTable::header(const measure::BenchConfig& config, const std::vector<BenchRank>& ranks,
                               const std::vector<LinkUse>& links) {
  const bool multiplies = config.step_factor > 1;
  std::string text = fmt::format(
      "# Collective test starting: {}\n"
      "# nRanks {} minBytes {} maxBytes {} step: {}({}) warmup iters: {} iters: {} validation: {} buffers: {}\n"
      "#\n"
      "# Using devices\n",
      traits_of(config.collective).name, ranks.size(), config.min_bytes, config.max_bytes,
      multiplies ? config.step_factor : config.step_bytes, multiplies ? "factor" : "bytes", config.repeats.warmup,
      config.repeats.iterations, config.checks,
      config.gpu != nullptr   ? "device"
      : config.shared_buffers ? "rw_alloc"
                              : "ordinary");
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    text += fmt::format("#  Rank {:2} Group  0 Pid {:6} on {:>10} {}\n", rank, ranks[rank].pid,
                        files::printable(ranks[rank].host), files::printable(ranks[rank].memory));
  }
  for (const LinkUse& use : links) {
    text += fmt::format("#  Transport {} for {}: {}\n", use.transport, count_of(use.pairs, "pair"),
                        files::printable(use.reason));
  }
  return text +
         "#\n"
         "#                                                              out-of-place                       in-place\n"
         "#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   "
         "busbw #wrong\n"
         "#        (B)    (elements)                               (us)  (GB/s)  (GB/s)            (us)  (GB/s)  "
         "(GB/s)\n";
}

std::string BenchTable::row(const measure::BenchRow& row) {
  const measure::CollectiveCall& call = row.call;
  const TimedTraits& traits = traits_of(call.collective);
  std::string line =
      fmt::format("{:12}  {:12}  {:>8}  {:>6}  {:6}", row.bytes, call.count, kNcclTypeNames[call.data.type],
                  traits.reduces ? reduce::kOpNames[call.data.op] : "none", traits.has_root ? call.root : -1);
  for (const measure::BenchTiming& timing : {row.out_of_place, row.in_place}) {
    line += fmt::format(" {}  {:6.2f}  {:6.2f}  {:>5}", show_time(timing.time_us), timing.algbw_gbs, timing.busbw_gbs,
                        timing.wrong ? std::to_string(*timing.wrong) : "N/A");
    wrong_ += timing.wrong.value_or(0);
    checked_ = timing.wrong.has_value();
    total_busbw_gbs_ += timing.busbw_gbs;
    ++timings_;
  }
  return line + "\n";
}

std::string BenchTable::footer() const {
  return fmt::format("# Out of bounds values : {} {}\n# Avg bus bandwidth    : {:g}\n#\n", wrong_,
                     wrong_ > 0 ? "FAILED"
                     : checked_ ? "OK"
                                : "UNCHECKED",
                     total_busbw_gbs_ / timings_);
}

}  // namespace rw::tool::bench
