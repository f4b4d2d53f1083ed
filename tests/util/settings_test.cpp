#include "util/settings.hpp"

#include "support/ranks.hpp"
#include "util/archive.hpp"

namespace rw::test {
namespace {

using testing::HasSubstr;

TEST(Settings, AnOptionBeatsTheEnvironmentAndAZeroFieldDefers) {
  rw_options options = RW_OPTIONS_INIT;
  options.transport = "tcp";
  const auto settings = read_settings(
      &options,
      environment_of({{"RANKWIRE_TRANSPORT", "shm"}, {"RANKWIRE_TIMEOUT", "0.5"}, {"RANKWIRE_MASTER", "[::1]:80"}}));
  EXPECT_EQ(settings->transport, Transport::kTcp);
  EXPECT_EQ(settings->timeout, std::chrono::milliseconds(500));
  EXPECT_EQ(settings->master->host, "::1");
  EXPECT_EQ(settings->master->port, 80);
  EXPECT_EQ(settings->reduction, Reduction::kExact);
}

TEST(Settings, ABadValueIsNamedWithTheValidOnes) {
  const auto complaint = [](const char* name, const char* value) {
    return read_settings(nullptr, environment_of({{name, value}})).status().message();
  };
  EXPECT_EQ(complaint("RANKWIRE_TRANSPORT", "udp"),
            "RANKWIRE_TRANSPORT is 'udp'; it must be one of auto, shm, tcp, verbs, nccl");
  for (const char* value : {"0", "-1", "nan", "inf", "5s"}) {
    EXPECT_THAT(complaint("RANKWIRE_TIMEOUT", value), HasSubstr("seconds above 0")) << value;
  }
  for (const char* value : {"host", ":1", "host:0", "host:65536"}) {
    EXPECT_THAT(complaint("RANKWIRE_MASTER", value), HasSubstr("host:port")) << value;
  }
  rw_options options = RW_OPTIONS_INIT;
  options.fallback = "never";
  EXPECT_THAT(read_settings(&options, environment_of({})).status().message(),
              HasSubstr("rw_options.fallback is 'never'"));
}

TEST(Settings, AcceptsOptionsFromANewerHeaderAndRefusesATruncatedStruct) {
  struct {
    rw_options known = RW_OPTIONS_INIT;
    int added = 0;
  } newer;
  newer.known.struct_size = sizeof newer;
  newer.known.timeout = 3;
  EXPECT_EQ(current_options(&newer.known)->timeout, 3);
  newer.known.struct_size = 8;
  EXPECT_THAT(current_options(&newer.known).status().message(), HasSubstr("struct_size is 8"));
}

TEST(Settings, ReadsNothingPastTheOptionsOfAnOlderHeader) {
  rw_options options = RW_OPTIONS_INIT;
  options.independent_sends = 1;
  EXPECT_EQ(read_settings(&options, environment_of({}))->independent_sends, IndependentSends::kAlways);
  for (const std::size_t size : {std::size_t{0}, offsetof(rw_options, stream_hold)}) {
    options.struct_size = size;
    EXPECT_EQ(read_settings(&options, environment_of({}))->independent_sends, IndependentSends::kNo) << size;
  }
}

TEST(Archive, DecodesOnlyWholeMessages) {
  const std::string bytes = encode(Error{RW_ERROR_LINK, "text", {1, 2}, 3});
  EXPECT_EQ(decode<Error>(bytes)->ranks, (std::vector{1, 2}));
  for (std::size_t length = 0; length < bytes.size(); ++length) EXPECT_FALSE(decode<Error>(bytes.substr(0, length)));
  EXPECT_FALSE(decode<Error>(bytes + 'x'));
  EXPECT_FALSE(decode<std::vector<std::string>>("\xff\xff\xff\xff"));
}

}  // namespace
}  // namespace rw::test
