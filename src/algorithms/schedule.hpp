// A schedule is one rank's part in a collective, as data. It knows no pointer, socket or element count.
//
// A buffer is cut into *blocks* (one for each rank, or a single one), and each block into *chunks* that fit a slot.
// The steps say what happens to one chunk of each block. They run in *rounds*: in round r a step handles chunk
// r - lag, so later steps trail earlier ones and the links stay busy. A step is skipped once its block has no such
// chunk, except that chunk 0 always exists: even an empty call carries its signature.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace rw::algorithms {

enum class Place : std::uint8_t {
  kNothing,
  kInput,
  kOutput,
  kScratch,    ///< Private to this rank, and valid within one round.
  kInbox,      ///< The next message from `peer`, read where it landed.
  kPeerInput,  ///< `peer`'s own rw_alloc buffers.
  kPeerOutput,
};

struct Range {
  Place place = Place::kNothing;
  int block = 0;
  int peer = 0;
};

enum class Action : std::uint8_t {
  kSend,          ///< `from` to `peer`.
  kSendKeepSlot,  ///< A send whose slot stays reserved until we have received the reply.
  kReceive,       ///< From `peer` into `to`.
  kReceiveReply,  ///< The reply to our oldest unanswered kSendKeepSlot to `peer`, into `to`.
  kCopy,          ///< `from` to `to`.
  kFold,          ///< `operands`, in order, into each of `results`.
};

struct Step {
  Action action = Action::kCopy;
  int peer = 0;
  Range from = {};
  Range to = {};
  Range measure = {};    ///< The input or output block whose chunk gives this step its length.
  int lag = 0;           ///< Never falls from one step to the next, so a single chunk can ignore it.
  int width = 1;         ///< How many consecutive scratch blocks move.
  bool partial = false;  ///< What is sent, or what the fold gives, is a running result in the accumulator's type.
  bool resumes = false;  ///< The fold's first operand is such a running result.
  bool replies = false;  ///< The fold's result also goes back, as a reply, to each rank that sent an operand.
  std::vector<Range> operands = {};
  std::vector<Range> results = {};
};

struct Schedule {
  std::vector<Step> steps;
  int slices = 1;                               ///< How many blocks an all-reduce's array is cut into.
  bool has_partials = false;                    ///< Slots must have room for accumulators.
  int width = 1;                                ///< How many blocks must fit into one slot.
  std::shared_ptr<const Schedule> sequel = {};  ///< Runs on the same chunks once all rounds of this one are done.

  int depth() const { return steps.empty() ? 0 : steps.back().lag; }
};

}  // namespace rw::algorithms
