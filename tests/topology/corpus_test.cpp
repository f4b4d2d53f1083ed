// Real output, which belongs to its publishers and so is not in the repository.
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "topology/pastes.hpp"

namespace rw::test {
namespace {

using Json = nlohmann::json;

struct Corpus : testing::Test {
  void SetUp() override {
    const char* const named = std::getenv("RANKWIRE_TEST_CORPUS");
    const std::string directory = named != nullptr ? named : CORPUS_DIRECTORY;
    if (!std::filesystem::exists(directory + "/index.json")) GTEST_SKIP() << "there is no corpus in " << directory;
    for (const Json& entry : Json::parse(contents_of(directory + "/index.json"))) {
      (entry["format"] == "nccl-tests" ? logs : pastes)
          .emplace_back(entry, contents_of(directory + '/' + entry["file"].get<std::string>()));
    }
    ASSERT_FALSE(pastes.empty());
  }

  std::vector<std::pair<Json, std::string>> pastes;
  std::vector<std::pair<Json, std::string>> logs;
};

TEST_F(Corpus, EachFileHasItsExpectedValues) {
  for (const auto& [expected, text] : pastes) {
    const tool::snapshot::Snapshot facts = facts_in(text);
    const topology::Machine& machine = facts.machine;
    std::vector<topology::GpuPair> peers = topology::pairs_of(machine.every_gpu());
    std::erase_if(peers,
                  [&](topology::GpuPair pair) { return machine.path(pair.first, pair.second).peer_access != true; });
    const Json found = {{"format", facts.origin.formats.at(0)},
                        {"gpus", machine.gpus.size()},
                        {"nics", machine.nics.size()},
                        {"nvlink_pairs", machine.nvlink_pairs()},
                        {"full_nvlink", machine.full_nvlink() ? Json(*machine.full_nvlink()) : Json()},
                        {"p2p_ok_pairs", peers}};
    for (const auto& [key, value] : found.items()) {
      EXPECT_EQ(value.dump(), expected.value(key, value).dump()) << key << " of " << expected["file"];
    }
    EXPECT_EQ(!facts.origin.gaps.empty(), expected.value("truncated", false)) << expected["file"];
  }
  for (const auto& [expected, text] : logs) EXPECT_THAT(refusal(text), testing::HasSubstr("holds no topology"));
}

TEST_F(Corpus, ManglingChangesNothingAndCuttingInventsNothing) {
  for (const auto& [expected, text] : pastes) {
    SCOPED_TRACE(expected["file"].dump());
    expect_same_when_mangled(text);
    expect_honest_when_cut(text, text.size() < 4096 ? 3 : text.size() / 50);
  }
}

}  // namespace
}  // namespace rw::test
