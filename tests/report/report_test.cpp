#include <gmock/gmock.h>

#include "rankwire/files/printable.hpp"
#include "rankwire/files/text.hpp"
#include "rankwire/files/whole_file.hpp"
#include "rankwire/model/units.hpp"
#include "rankwire/preflight/figures/cases.hpp"
#include "rankwire/preflight/reports/files.hpp"
#include "rankwire/preflight/reports/reports.hpp"
#include "support/scratch_directory.hpp"

namespace rw {
namespace {

using testing::HasSubstr;

TEST(Printable, KeepsTextAndSpellsOutTheRest) {
  EXPECT_EQ(tool::files::printable("nœud-東京"), "nœud-東京");
  EXPECT_EQ(tool::files::printable("\x1b[2J\n"), "\\x1b[2J\\x0a");
  EXPECT_EQ(tool::files::printable("\xc0\x80 \xed\xa0\x80 \xe6\x9d"), "\\xc0\\x80 \\xed\\xa0\\x80 \\xe6\\x9d");
}

TEST(Markdown, TextCannotBecomeMarkup) {
  EXPECT_EQ(tool::report::render_markdown({tool::report::Paragraph{"<b> [a](b) _c_ NCCL_DEBUG"}}),
            "&lt;b&gt; \\[a\\](b) \\_c\\_ NCCL_DEBUG\n");
  EXPECT_EQ(tool::report::render_markdown({tool::report::Table{{"host"}, {{"a|b"}}}}),
            "| host |\n| ---- |\n| a\\|b |\n");
}

TEST(Reports, CompressRanks) { EXPECT_EQ(show_ranges({0, 1, 2, 5, 8, 9}), "0-2,5,8-9"); }

TEST(Text, IsDecodedWithoutGuessing) {
  using namespace std::string_literals;
  const auto decoded = [](const std::string& bytes) {
    return *tool::files::decode_text("file", bytes, tool::files::OnInvalid::kReplace);
  };
  EXPECT_EQ(decoded("\uFEFFnœud"), "nœud");
  EXPECT_EQ(decoded("\xFF\xFE\x53\x01x\0"s), "œx");
  EXPECT_EQ(decoded("\xFE\xFF\x01\x53\xDC\0\0x"s), "œ\uFFFDx");
  EXPECT_EQ(decoded("x\0y\0"s), "x\0y\0"s);
  EXPECT_EQ(decoded("x\xA0y\xE9z"), "x\uFFFDy\uFFFDz");
  EXPECT_EQ(decoded("\xFF\xFEx\0y"s), "x");
  EXPECT_TRUE(decoded(std::string(65535, 'x') + "東京") == std::string(65535, 'x') + "東京");
  EXPECT_EQ(tool::files::width_of("nœud-東京"), 9);
}

TEST(Reports, JsonSurvivesInvalidUtf8) {
  tool::Diagnosis diagnosis;
  diagnosis.nodes.emplace_back().host.name = "a\xff\"";
  EXPECT_THAT(tool::preflight::reports::json_report(diagnosis), HasSubstr("\"host\": \"a\uFFFD\\\"\""));
}

TEST(Files, AFailedWriteNamesThePathAndLeavesNothing) {
  const ScratchDirectory directory;
  directory.write("/taken/file", "");
  EXPECT_THAT(tool::files::write_whole_file(directory.path() + "/taken", "text").message(), HasSubstr("/taken"));
  EXPECT_EQ(topology::system::SystemRoot(directory.path()).list("/").size(), 1);
}

TEST(Files, ALinkThatLeadsNowhereYetIsFollowedAndALoopIsRefused) {
  const ScratchDirectory directory;
  directory.link("/a/link", "../file");
  directory.link("/loop", "loop");
  ASSERT_TRUE(tool::files::write_whole_file(directory.path() + "/a/link", "text").ok());
  EXPECT_EQ(directory.read("/file"), "text");
  EXPECT_THAT(tool::files::write_whole_file(directory.path() + "/loop", "").message(), HasSubstr("symbolic links"));
}

TEST(Files, ANameIsGrantedToOneRunEvenBeforeItHasWrittenAnything) {
  const ScratchDirectory directory;
  const std::string stem = directory.path() + "/r";
  const tool::files::NameClaim first(stem, tool::preflight::reports::report_files(stem));
  EXPECT_TRUE(first.is_granted());
  for (int run = 0; run < 2; ++run)
    EXPECT_FALSE(tool::files::NameClaim(stem, tool::preflight::reports::report_files(stem)).is_granted());
}

TEST(ShellWord, AShellReadsBackTheTextAndRunsNothing) {
  const ScratchDirectory directory;
  EXPECT_EQ(tool::shell_word("=mlx5_0:1,eth0.7"), "=mlx5_0:1,eth0.7");
  for (const std::string text : {"a;b", "$(echo x)", "`echo x`", "it's", "a b\nc", "*", "~", "a\\", "a|b&", "{a,b}"}) {
    ASSERT_EQ(std::system(fmt::format("printf %s {} >{}/out", tool::shell_word(text), directory.path()).c_str()), 0);
    EXPECT_EQ(directory.read("/out"), text);
  }
}

TEST(Files, AnOldResultCannotPassForThisRuns) {
  const ScratchDirectory directory;
  directory.write("/r.json", "old");
  tool::Diagnosis diagnosis;
  diagnosis.sections = {tool::Section::kHost};
  ASSERT_TRUE(tool::preflight::reports::start_reports(diagnosis, directory.path() + "/r").ok());
  EXPECT_THAT(topology::system::SystemRoot(directory.path()).list("/"), testing::ElementsAre("r.md"));
  EXPECT_THAT(directory.read("/r.md"), HasSubstr("has not finished"));
}

}  // namespace
}  // namespace rw
