// The reports of whole runs. With RANKWIRE_KEEP_REPORTS naming a directory, the samples are also left there to look at.
#include <cstdlib>
#include <numeric>

#include "rankwire/checks/cable_review.hpp"
#include "rankwire/preflight/figures/figures.hpp"
#include "rankwire/preflight/reports/files.hpp"
#include "rankwire/preflight/reports/reports.hpp"
#include "rankwire/report/document.hpp"
#include "report/made_up.hpp"
#include "support/scratch_directory.hpp"

namespace rw::test {
namespace {

namespace fs = std::filesystem;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

std::string name_of_node(int node) { return fmt::format("gpu-node-{:03}", node); }

/// Node 1 sends slowly to all, the second rail of nodes 2 and 3 is dead, and one GPU of node 1 is slow.
tool::Diagnosis faulty_cluster(int nodes, int ranks_each, int rails) {
  plan::PlanInputs inputs = switched(nodes, ranks_each, rails);
  for (int node = 0; node < nodes; ++node) inputs.host_infos[node].host = name_of_node(node);
  inputs.failed_links.push_back(
      {2 * ranks_each, 3 * ranks_each, Transport::kVerbs, "it lost its probe", "mlx5_1", "mlx5_1"});
  tool::Diagnosis diagnosis = MadeUpRun(inputs).take();
  slow_down(diagnosis,
            [](const tool::RailRate& rail) { return rail.from == name_of_node(1) && rail.from_port == "mlx5_0"; });
  tool::Measurement& gemm = diagnosis.tests.front().measurements.end()[ranks_each - nodes * ranks_each];
  gemm.retest = {410, *gemm.tflops, false, 3, true};
  gemm.tflops = 400;
  diagnosis.findings = {{"slow-node",
                         tool::Level::kWarn,
                         {name_of_node(1)},
                         "it sends at 24 GB/s, and its peers at 48",
                         "Reseat its cable."}};
  diagnosis.is_finished = true;
  diagnosis.findings.push_back(tool::checks::find_dead_links(*diagnosis.plan, tool::Level::kFail).at(0));
  return diagnosis;
}

void expect_in_order(const std::string& text, std::initializer_list<const char*> parts) {
  std::size_t at = 0;
  for (const char* part : parts) ASSERT_NE(at = text.find(part, at), std::string::npos) << part;
}

/// What the marks of this colour say under the pointer.
std::vector<std::string> marked(const tool::report::Drawing& drawing, tool::report::Colour colour) {
  std::vector<std::string> tips;
  for (const tool::report::Primitive& shape : drawing.shapes) {
    const auto take = [&](const auto* mark) {
      if (mark != nullptr && mark->paint.fill == colour && !mark->tip.empty()) tips.push_back(mark->tip);
    };
    take(std::get_if<tool::report::Box>(&shape));
    take(std::get_if<tool::report::Polyline>(&shape));
  }
  return tips;
}

std::vector<std::string> words_in(const tool::report::Drawing& drawing) {
  std::vector<std::string> words;
  for (const tool::report::Primitive& shape : drawing.shapes) {
    if (const auto* label = std::get_if<tool::report::Label>(&shape)) words.push_back(label->text);
  }
  return words;
}

tool::report::Drawing cable_map_of(const tool::Diagnosis& diagnosis) {
  return tool::preflight::figures::draw_cables(*diagnosis.plan,
                                               tool::preflight::figures::measured_links(diagnosis).rails)
      .at(0);
}

struct Formats : testing::Test {
  tool::preflight::reports::WrittenReports write(const tool::Diagnosis& diagnosis, const std::string& name = "r",
                                                 tool::preflight::reports::ReportOptions options = {true, true}) {
    const Result<tool::preflight::reports::WrittenReports> written =
        tool::preflight::reports::write_reports(diagnosis, directory.path() + "/" + name, options);
    EXPECT_TRUE(written.ok()) << written.status().message();
    return written.ok() ? *written : tool::preflight::reports::WrittenReports();
  }

  std::string text_of_pdf(const std::string& file) {
    fs::copy_file(directory.path() + file, directory.path() + "/read.pdf", fs::copy_options::overwrite_existing);
    EXPECT_EQ(std::system(("pdftotext -layout '" + directory.path() + "/read.pdf'").c_str()), 0);
    return directory.read("/read.txt");
  }

  void keep(const char* sample) const {
    if (const char* kept = std::getenv("RANKWIRE_KEEP_REPORTS")) {
      fs::copy(directory.path(), fs::path(kept) / sample,
               fs::copy_options::recursive | fs::copy_options::overwrite_existing);
    }
  }

  ScratchDirectory directory;
};

TEST(PerfReport, HasPrimussLayoutAndEveryTest) {
  tool::Diagnosis diagnosis = faulty_cluster(4, 2, 2);
  diagnosis.notes = {"--host was dropped"};
  const std::string text = tool::report::render_markdown(tool::preflight::reports::perf_report(diagnosis));
  expect_in_order(text, {"> Note: --host",
                         "# Nodes",
                         "=======IB Bandwidth roofline (GB/s)=======",
                         "# Square Gemm Perf",
                         "Configuration: ",
                         "gemm median time",
                         "1024x1024x1024",
                         "gemm TFLOPS",
                         "400.00 slow",
                         "best 410.00 in 3 trials",
                         "gemm wall clock",
                         "1.25, 1.25",
                         "# IntraNode Comm Perf",
                         "## IntraNode - allreduce",
                         "## IntraNode - alltoall",
                         "# InterNode Comm",
                         "## InterNode - allreduce",
                         "Limit: 50.00 GB/s (the nominal",
                         "allreduce-4nodes",
                         "## InterNode - alltoall",
                         "## InterNode - P2P",
                         "gpu-node-001 → gpu-node-000",
                         "ringsize=4",
                         "| 8B ",
                         "64KiB",
                         "99th percentile",
                         "allgather-8ranks",
                         "reduce-scatter-8ranks",
                         "# Link Scan",
                         "link-scan rails",
                         "| slow ",
                         "# Findings",
                         "dead-link",
                         "Overall Status: FAIL"});
}

TEST(PerfReport, LeavesGapsAndKeepsARepeatedTestWithItsFirstRun) {
  tool::Diagnosis diagnosis = MadeUpRun(switched(3, 1, 1)).take();
  tool::TestRun run = {test_named("inter-allreduce"), tool::Outcome::kFailed, "h2 was lost"};
  run.measurements = {measured("a", {0, 1}, 4, 7), measured("b", {0, 1, 2}, 4, 1), measured("a", {1, 2}, 2, 8),
                      measured("a", {0, 1}, 4, 9)};
  run.measurements.front().wrong = 5;
  diagnosis.tests = {run, diagnosis.tests.back(), run};
  const std::string text = tool::report::render_markdown(tool::preflight::reports::perf_report(diagnosis, "r"));
  EXPECT_THAT(text, ContainsRegex(R"(\| h\\\[0-1\\] +\| 0-1 +\| 0-1 +\| - +\| 5 wrong +\|)"));
  EXPECT_THAT(text, ContainsRegex(R"(\| h\\\[1-2\\] +\| 1-2 +\| 1-2 +\| 8.00 +\| - +\|)"));
  expect_in_order(text, {"failed: h2 was lost", "r.a.sizes.png", "again on the remaining nodes", "r.a-run2.sizes.png",
                         "# Link Scan"});
}

TEST(HeatMap, ShowsTheWorstRailOfEachDirection) {
  const tool::Diagnosis diagnosis = faulty_cluster(4, 1, 2);
  const tool::report::Drawing map =
      tool::preflight::figures::draw_heat_map(diagnosis, tool::preflight::figures::measured_links(diagnosis).rails);
  EXPECT_THAT(marked(map, tool::report::kAmber),
              testing::AllOf(testing::SizeIs(3), testing::Each(testing::StartsWith("gpu-node-001 mlx5_0 →"))));
  EXPECT_THAT(marked(map, tool::report::kRed),
              ElementsAre("gpu-node-002 mlx5_1 → gpu-node-003 mlx5_1: dead, it lost its probe",
                          "gpu-node-003 mlx5_1 → gpu-node-002 mlx5_1: dead, it lost its probe"));
  EXPECT_THAT(words_in(map), testing::Contains("1/2 dead").Times(2));
}

TEST(HeatMap, FallsBackOnSendsAndLeavesOtherPairsBlank) {
  tool::Diagnosis diagnosis = MadeUpRun(switched(4, 2, 1)).take();
  diagnosis.tests.pop_back();
  const tool::preflight::figures::MeasuredLinks links = tool::preflight::figures::measured_links(diagnosis);
  EXPECT_EQ(links.source, "inter-p2p");
  const auto is_blank = [](const tool::report::Primitive& shape) {
    return shape.index() == 3 && std::get<tool::report::Label>(shape).text == "–";
  };
  EXPECT_EQ(std::ranges::count_if(tool::preflight::figures::draw_heat_map(diagnosis, links.rails).shapes, is_blank),
            8 + 1);  // One is the key's.
}

TEST(CableMap, BlamesTheOneSlowPortAndNotItsPartners) {
  const tool::Diagnosis diagnosis = faulty_cluster(4, 1, 2);
  const tool::report::Drawing map = cable_map_of(diagnosis);
  EXPECT_THAT(marked(map, tool::report::kAmber), ElementsAre(testing::StartsWith("gpu-node-001 mlx5_0")));
  EXPECT_THAT(marked(map, tool::report::kRed), testing::SizeIs(2));
  EXPECT_THAT(words_in(map),
              testing::IsSupersetOf({"switch 10.1.0.0/24, mlx5_0, 400 Gb/s",
                                     "gpu-node-002 mlx5_1 → gpu-node-003 mlx5_1: dead, it lost its probe"}));
  EXPECT_THAT(tool::preflight::figures::draw_cables(plan_of(hosts(1, 2)), {}), IsEmpty());
}

TEST_F(Formats, ARingShowsItsDeadAndItsSlowCable) {
  for (const int nodes : {2, 4, 20}) {
    std::vector<int> order(nodes);
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[0], order[1]);
    plan::PlanInputs inputs = ring(order, 2, true);
    inputs.failed_links.push_back({1, 0, Transport::kVerbs, "it lost its probe", "rnext0", "rprev0"});
    tool::Diagnosis diagnosis = MadeUpRun(inputs).take();
    slow_down(diagnosis, [](const tool::RailRate& rail) { return rail.from == "h0" && rail.from_port == "rnext1"; });
    diagnosis.is_finished = true;
    diagnosis.findings = tool::checks::find_dead_links(*diagnosis.plan, tool::Level::kFail);
    const tool::report::Drawing map = cable_map_of(diagnosis);
    EXPECT_THAT(marked(map, tool::report::kRed), ElementsAre(HasSubstr("h0 rprev0 → h1 rnext0: dead")));
    EXPECT_THAT(marked(map, tool::report::kAmber), ElementsAre(HasSubstr("h0 rnext1")));
    EXPECT_THAT(words_in(map), testing::Contains("rnext1").Times(nodes <= 12 ? nodes : 0));
    EXPECT_THAT(write(diagnosis, std::to_string(nodes), {false, false}).warnings, IsEmpty());
  }
  keep("rings");
}

TEST(Charts, TheLimitIsDrawnOnTheScaleOfTheData) {
  tool::TestRun run = {test_named("inter-allreduce"), tool::Outcome::kPassed};
  run.measurements = {measured("a", {0, 1}, 1, 0), measured("a", {0, 1}, 2, 10)};
  run.limit = {40, "nominal"};
  std::vector<double> data;
  std::optional<double> limit;
  for (const tool::report::Primitive& shape : tool::preflight::figures::draw_against_size(run).shapes) {
    if (const auto* point = std::get_if<tool::report::Circle>(&shape)) data.push_back(point->centre.y);
    if (const auto* line = std::get_if<tool::report::Polyline>(&shape); line && line->paint.is_dashed && !limit)
      limit = line->points[0].y;
  }
  ASSERT_TRUE(limit);
  EXPECT_NEAR(data.at(0) - *limit, 4 * (data.at(0) - data.at(1)), 1e-9);
  EXPECT_GT(*limit, 0);
}

TEST(Pages, NothingRunsOffThePageOrIsLost) {
  tool::report::Table wide = {{"host"}, {{"h"}}};
  for (int i = 0; i < 60; ++i) {
    wide.columns.push_back(fmt::format("{}MB", 1000 + i));
    wide.rows[0].emplace_back("@@@@@@");
  }
  const tool::report::Table tall = {{"a", "b"}, {{std::string(9000, '@'), "@ @"}}};
  std::ptrdiff_t seen = 0;
  const auto measure = [](std::string_view text, bool /*is_bold*/) { return tool::report::room_for(text, 1); };
  tool::report::lay_out_pages({wide, tall, tool::report::Paragraph{std::string(500, '@')}}, "footer", measure,
                              [&](const tool::report::Drawing& page) {
                                for (const tool::report::Primitive& shape : page.shapes) {
                                  const auto* label = std::get_if<tool::report::Label>(&shape);
                                  if (label == nullptr) continue;
                                  seen += std::ranges::count(label->text, '@');
                                  EXPECT_LT(label->at.x + tool::report::room_for(label->text, label->size),
                                            tool::report::kPageSize.x - 20);
                                  EXPECT_LT(label->at.y, tool::report::kPageSize.y - 20);
                                }
                              });
  EXPECT_EQ(seen, 360 + 9002 + 500);
}

TEST_F(Formats, AllAreWrittenAndEveryPlotIsReferredTo) {
  EXPECT_THAT(write(faulty_cluster(4, 8, 2)).warnings, IsEmpty());
  keep("4");
  const std::string markdown = directory.read("/r_perf.md");
  for (const tool::PerfTest& test : tool::kPerfTests) {
    ASSERT_FALSE(fs::is_empty(fs::path(directory.path()) / test.token));
    for (const fs::directory_entry& plot : fs::directory_iterator(fs::path(directory.path()) / test.token)) {
      const std::string path = plot.path().lexically_relative(directory.path());
      EXPECT_THAT(markdown, HasSubstr("](" + path + ")"));
      EXPECT_THAT(directory.read("/" + path), testing::StartsWith("\x89PNG"));
    }
  }
  expect_in_order(directory.read("/r.html"),
                  {"FAIL: leave out 1 of 4 nodes", "Do not use (1): gpu-node-003", "Use with care (1): gpu-node-001",
                   "Use (2): gpu-node-[000,002]", "dead-link", "slow-node", "Reseat its cable.", "Node to node", "<svg",
                   "Cable map", "<svg", "Bandwidth against size", "limit, 50.0 GB/s", "Details", "400.00 slow"});
  expect_in_order(text_of_pdf("/r_perf.pdf"),
                  {"Square Gemm Perf", "400.00 slow", "gemm at 10240x10240x10240", "dead-link"});
  EXPECT_THAT(text_of_pdf("/r.pdf"), HasSubstr("Overall Status: FAIL"));
}

TEST_F(Formats, EachPdfOpensAsThePageDoesAndNotesComeAfterThePictures) {
  tool::Diagnosis diagnosis = faulty_cluster(4, 1, 2);
  diagnosis.notes = {"a flag was dropped"};
  diagnosis.findings.insert(diagnosis.findings.begin(),
                            tool::make_finding(tool::Code::kNoGpu, {}, "there is no GPU", ""));
  write(diagnosis, "r", {});
  for (const std::string& text : {directory.read("/r.html"), text_of_pdf("/r.pdf"), text_of_pdf("/r_perf.pdf")}) {
    expect_in_order(text, {"FAIL: leave out 1 of 4 nodes", "dead-link", "slow-node", "Node to node", "1/2 dead",
                           "Cable map", "Notes"});
    for (const char* note : {"there is no GPU", "a flag was dropped"})
      EXPECT_GT(text.find(note), text.find("Cable map"));
  }
  EXPECT_THAT(text_of_pdf("/r_perf.pdf"), testing::ContainsRegex("^ *FAIL: leave out"));
  ASSERT_EQ(std::system(fmt::format("cd '{}' && pdftohtml -q -i -xml r_perf.pdf outline", directory.path()).c_str()),
            0);
  expect_in_order(directory.read("/outline.xml"),
                  {"<outline>", R"(page="1">FAIL: leave out)", ">Node to node<", ">Cable map<", ">InterNode Comm<",
                   "<outline>", ">InterNode - allreduce<", ">Findings<"});
}

TEST(Rates, HaveOneUnitAndThreeDigits) {
  EXPECT_EQ(tool::show_gbs(0.00485), "0.00485 GB/s");
  EXPECT_EQ(tool::show_gbs(48.51), "48.5 GB/s");
  EXPECT_EQ(tool::show_gbs(1234.4), "1234 GB/s");
}

TEST_F(Formats, ThoseOf128NodesAreOfASaneSize) {
  EXPECT_THAT(write(faulty_cluster(128, 8, 8)).warnings, IsEmpty());
  keep("128");
  for (const char* file : {"/r.html", "/r_perf.md", "/r_perf.pdf", "/r.pdf"}) {
    EXPECT_LT(fs::file_size(directory.path() + file), 4 << 20) << file;
  }
}

TEST_F(Formats, UsersTextStaysText) {
  const std::string hostile = "<script>\"&x|\xff";
  plan::PlanInputs inputs = switched(3, 1, 1);
  inputs.host_infos[0].host = hostile;
  inputs.host_infos[1].host = "nœud-東京\uFFFF\uFDD0";
  add_port(inputs.host_infos[0], hostile, "10.7.0.1/24");
  add_port(inputs.host_infos[1], hostile, "10.7.0.2/24");
  tool::Diagnosis diagnosis = MadeUpRun(inputs).take();
  diagnosis.findings = {{hostile, tool::Level::kWarn, {hostile}, hostile, hostile}};
  diagnosis.notes = {hostile};
  diagnosis.tests = {
      diagnosis.tests[3], {test_named("gemm"), tool::Outcome::kSkipped, hostile}, diagnosis.tests.back()};
  diagnosis.tests[0].limit->source = hostile;
  const std::string name = "a) <script>#";
  EXPECT_THAT(write(diagnosis, name).warnings, IsEmpty());
  keep("hostile");

  const std::string html = directory.read("/" + name + ".html");
  EXPECT_THAT(html, HasSubstr("&lt;script&gt;&quot;&amp;x|\\xff"));
  for (const char* banned : {"<script", "\xff", "href=", " src=", "url("})
    EXPECT_EQ(html.find(banned), std::string::npos) << banned;
  EXPECT_THAT(directory.read("/" + name + "_perf.md"), HasSubstr("](link-scan/a%29%20%3Cscript%3E%23.rails.sent.png)"));
  EXPECT_THAT(text_of_pdf("/" + name + "_perf.pdf"), ContainsRegex(R"(nœud-(東京|\\xe6\\x9d\\xb1))"));
}

TEST_F(Formats, AFailedRendezvousNamesTheAbsentHost) {
  tool::Diagnosis diagnosis;
  diagnosis.nodes.emplace_back().host.name = "here";
  diagnosis.tests = {{test_named("link-scan"), tool::Outcome::kSkipped, "the job failed before its turn"}};
  diagnosis.start_failure = {30, "here:29500", "rank 1 did not come"};
  diagnosis.findings = {{"missing-rank", tool::Level::kFail, {"absent"}, "rank 1 did not come", "Look at its log."}};
  EXPECT_THAT(write(diagnosis).warnings, IsEmpty());
  keep("absent");
  expect_in_order(directory.read("/r.html"), {"never met", "Do not use (1)", "absent", "Not cleared (1)", "here",
                                              "Skipped link-scan", "Distributed Init"});
  EXPECT_THAT(text_of_pdf("/r.pdf"), HasSubstr("Distributed Init"));
}

TEST_F(Formats, AnOptionalOneThatCannotBeWrittenOnlyWarns) {
  for (const char* obstacle : {"/r.html/file", "/r.pdf/file", "/gemm"}) directory.write(obstacle, "");
  const tool::preflight::reports::WrittenReports written = write(MadeUpRun(switched(2, 1, 1)).take());
  EXPECT_THAT(written.warnings, ElementsAre(HasSubstr("r.html"), HasSubstr("/gemm"), HasSubstr("r.pdf")));
  const auto path = [&](const char* file) { return directory.path() + file; };
  EXPECT_THAT(written.paths, ElementsAre(path("/r.md"), path("/r_perf.md"), path("/r.json"), path("/r_perf.pdf")));
  EXPECT_THAT(directory.read("/r_perf.md"), Not(HasSubstr(".png")));
}

TEST_F(Formats, AMissingCairoIsAStatedSkip) {
  // In this style the statement runs in a new process, whose loader sees the variable.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  directory.write("/libcairo.so.2", "");
  const char* const before = std::getenv("LD_LIBRARY_PATH");
  const std::string usual = before != nullptr ? before : "";
  ::setenv("LD_LIBRARY_PATH", (directory.path() + ':' + usual).c_str(), 1);
  const auto write_and_exit = [&] {
    const tool::preflight::reports::WrittenReports written = write(MadeUpRun(switched(2, 1, 1)).take());
    for (const std::string& warning : written.warnings) fmt::print(stderr, "{}\n", warning);
    fs::remove_all(directory.path());
    std::_Exit(static_cast<int>(written.paths.size()));
  };
  EXPECT_EXIT(write_and_exit(), testing::ExitedWithCode(4),
              "skipped the plots: Cairo.*skipped the PDF: Cairo .the package libcairo2");
  ::setenv("LD_LIBRARY_PATH", usual.c_str(), 1);
}

TEST_F(Formats, ANewRunRemovesItsOwnOldFilesOnly) {
  tool::Diagnosis diagnosis = MadeUpRun(switched(2, 1, 1)).take();
  diagnosis.tests.resize(1);
  write(diagnosis);
  directory.write("/gemm/r.2.gemm.sizes.png", "another run's");
  ASSERT_TRUE(tool::preflight::reports::start_reports(diagnosis, directory.path() + "/r").ok());
  EXPECT_THAT(topology::system::SystemRoot(directory.path()).list("/"), testing::UnorderedElementsAre("r.md", "gemm"));
  EXPECT_THAT(topology::system::SystemRoot(directory.path()).list("/gemm"), ElementsAre("r.2.gemm.sizes.png"));
}

}  // namespace
}  // namespace rw::test
