#include "cluster/bed.hpp"

#include <filesystem>
#include <fstream>
#include <sstream>

#include "util/status.hpp"
#include "util/text.hpp"

namespace rw::test {
namespace {

std::string variable(const char* name) { return process_environment(name).value_or(""); }

}  // namespace

Bed::Bed()
    : rank(parse_number<int>(variable("RANK")).value()),
      size(parse_number<int>(variable("WORLD_SIZE")).value()),
      is_emulated(std::filesystem::exists("/sys/class/infiniband/rxe0")) {
  std::istringstream hosts(variable("CABLE_ORDER"));
  for (int host = 0; hosts >> host;) order.push_back(host);
  meet();
}

Comm Bed::try_create(rw_options options) {
  if (options.timeout == 0) options.timeout = 60;
  rw_comm* comm = nullptr;
  rw_comm_create(&options, &comm);
  return {comm, rw_comm_destroy};
}

Comm Bed::create(const rw_options& options) {
  Comm comm = try_create(options);
  if (!comm) throw std::runtime_error(rw_last_error(nullptr));
  return comm;
}

Comm Bed::split(rw_comm* parent, const std::vector<int>& members) const {
  const auto place = std::find(members.begin(), members.end(), rank);
  rw_comm* child = nullptr;
  EXPECT_RW_OK(parent, rw_comm_split(parent, place != members.end() ? 0 : RW_SPLIT_NO_COLOR,
                                     static_cast<int>(place - members.begin()), &child));
  return {child, rw_comm_destroy};
}

void Bed::meet() const {
  static std::map<std::string, int> meetings;
  const std::string test = testing::UnitTest::GetInstance()->current_test_info()->name();
  const std::string stem = fmt::format("{}/{}.{}.", variable("SCRATCH"), test, ++meetings[test]);
  std::ofstream(stem + std::to_string(rank)).close();
  const auto deadline = Deadline::after(std::chrono::seconds(100));
  for (int other = 0; other < size; ++other) {
    while (!std::filesystem::exists(stem + std::to_string(other))) {
      if (deadline.passed()) throw std::runtime_error(fmt::format("rank {} did not get this far", other));
      sleep_seconds(is_emulated ? 0.1 : 0.01);
    }
  }
}

void Bed::set_cable(int cable, const char* state) const {
  meet();
  if (rank == 0) {
    EXPECT_EQ(std::system(fmt::format("cable {} {}", cable, state).c_str()), 0);  // NOLINT(cert-env33-c)
    if (is_emulated) sleep_seconds(1.5);                                          // for the guests' kernels to notice
  }
  meet();
}

}  // namespace rw::test
