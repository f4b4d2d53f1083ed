#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <set>

#include "rankwire/files/printable.hpp"
#include "rankwire/topo/report.hpp"
#include "topology/machine.hpp"

namespace rw::tool::topo {
namespace {

using namespace report;

constexpr Point kGpuSize = {92, 44};
constexpr Point kNicSize = {92, 26};
constexpr double kSpacing = 8;
constexpr double kBorder = 20;
constexpr double kCaption = 18;
constexpr double kTitleHeight = 64;
constexpr double kBarHeight = 24;
constexpr int kNicsInColumn = 4;
constexpr std::size_t kMaxArcsInIsland = 4;  // Above so many GPUs, an island with every link is drawn as one bar.

/// Devices behind the same PCIe switches, or a GPU on its own, or the NICs that are near no GPU.
struct Cluster {
  std::vector<int> gpus = {};
  std::vector<int> nics = {};

  bool has_switch() const { return !gpus.empty() && gpus.size() + nics.size() > 1; }
  int columns() const {
    return static_cast<int>(std::max(gpus.size(), (nics.size() + kNicsInColumn - 1) / kNicsInColumn));
  }
  int nic_rows() const { return (static_cast<int>(nics.size()) + columns() - 1) / columns(); }
  double width() const { return columns() * (kGpuSize.x + kSpacing) + kSpacing; }
};

using NumaId = std::optional<int>;

std::string fitted(const std::string& text, double room, double size) {
  if (room_for(text, size) <= room) return text;
  std::string start;
  room -= room_for("...", size);
  for (const std::string_view character : files::characters_of(text)) {
    room -= room_for(character, size);
    if (room < 0) break;
    start += character;
  }
  return start + "...";
}

class MachineDrawer {
 public:
  explicit MachineDrawer(const Machine& machine) : machine_(machine), gpu_x_(machine.gpus.size()) {
    for (const int gpu : machine.every_gpu())
      cluster_of(gpu, machine.gpus[gpu].placement.numa_node).gpus.push_back(gpu);
    for (int nic = 0; nic < std::ssize(machine.nics); ++nic)
      cluster_of(machine.nic_device(nic), node_of(nic)).nics.push_back(nic);
  }

  Drawing draw() && {
    double width = 0;
    double height = 0;
    for (const auto& [id, clusters] : nodes_) {
      for (const Cluster& cluster : clusters) height = std::max(height, height_of(cluster));
    }
    for (const auto& [id, clusters] : nodes_) width += draw_node(id, clusters, width, height) + 2 * kSpacing;
    draw_links();

    const std::string title = machine_.host.empty() ? "Topology" : "Topology of " + short_name(machine_.host);
    const std::string summary = summarise();
    const double top = kTitleHeight + links_height_;
    Drawing whole = {title,
                     {std::max(width - 2 * kSpacing, room_for(summary, 12)) + 2 * kBorder,
                      top + (nodes_.empty() ? 0 : height + 2 * kSpacing + 2 * kCaption) + kBorder}};
    whole.add(Label{{kBorder, kBorder + 4}, title, 16, Anchor::kStart, kInk, true});
    whole.add(Label{{kBorder, kBorder + 26}, summary, 12, Anchor::kStart, kMuted});
    whole.place(body_, {kBorder, top});
    return whole;
  }

 private:
  /// nvidia-smi gives a NIC no node, but shows which GPUs share it.
  NumaId node_of(int nic) const {
    NumaId node = machine_.nics[nic].placement.numa_node;
    for (const int gpu : machine_.every_gpu()) {
      const std::optional<PciePath> path = machine_.path(gpu, machine_.nic_device(nic)).pcie;
      if (!node && path && *path < PciePath::kSystem) node = machine_.gpus[gpu].placement.numa_node;
    }
    return node;
  }

  Cluster& cluster_of(int device, NumaId node) {
    std::vector<Cluster>& clusters = nodes_[node];
    const auto is_near = [&](int a, int b) {
      return machine_.path(a, b).pcie.value_or(PciePath::kSystem) <= PciePath::kSwitches;
    };
    // nvidia-smi gives no PCIe path where there is NVLink, so two GPUs' switch may show only in a NIC that both are
    // near.
    const auto shares_switch = [&](int gpu) {
      bool shares = is_near(gpu, device);
      for (int nic = 0; nic < std::ssize(machine_.nics) && !shares && !machine_.path(gpu, device).pcie; ++nic) {
        shares = is_near(gpu, machine_.nic_device(nic)) && is_near(device, machine_.nic_device(nic));
      }
      return shares;
    };
    const auto is_home = [&](const Cluster& any) {
      return any.gpus.empty() || std::ranges::any_of(any.gpus, shares_switch);
    };
    const auto home = std::ranges::find_if(clusters, is_home);
    return home != clusters.end() ? *home : clusters.emplace_back();
  }

  static double height_of(const Cluster& cluster) {
    return kSpacing + (cluster.gpus.empty() ? 0 : kGpuSize.y + kSpacing) +
           cluster.nic_rows() * (kNicSize.y + kSpacing) + (cluster.has_switch() ? kCaption : 0);
  }

  /// Gives its width.
  double draw_node(NumaId id, const std::vector<Cluster>& clusters, double left, double height) {
    double width = kSpacing;
    std::string cpus;
    for (const Cluster& cluster : clusters) {
      width += cluster.width() + kSpacing;
      if (id && cpus.empty() && !cluster.gpus.empty()) cpus = machine_.gpus[cluster.gpus[0]].placement.cpus;
    }
    const double bottom = height + 2 * kSpacing;
    const Paint paint = id ? Paint{kTint, kFaint} : pen(kFaint, 1, true);
    body_.add(Box{{left, 0}, {width, bottom + 2 * kCaption}, paint, cpus});
    body_.add(Label{{left + kSpacing, bottom + 6},
                    id ? fmt::format("NUMA node {}", *id) : "Node unknown",
                    12,
                    Anchor::kStart,
                    kInk,
                    true});
    if (!cpus.empty()) {
      body_.add(Label{
          {left + kSpacing, bottom + 23}, fitted("CPUs " + cpus, width - kSpacing, 11), 11, Anchor::kStart, kMuted});
    }
    for (const Cluster& cluster : clusters) {
      draw_cluster(cluster, {left + kSpacing, kSpacing});
      left += cluster.width() + kSpacing;
    }
    return width;
  }

  void draw_cluster(const Cluster& cluster, Point corner) {
    if (cluster.has_switch()) {
      const Point size = {cluster.width(), height_of(cluster)};
      body_.add(Box{corner, size, {kPaper, kMuted}});
      body_.add(Label{corner + Point{size.x / 2, size.y - 13}, "PCIe switch", 11, Anchor::kMiddle, kMuted});
    }
    const auto place = [&](int column, double down) {
      return corner + Point{kSpacing + column * (kGpuSize.x + kSpacing), kSpacing + down};
    };
    for (int i = 0; i < std::ssize(cluster.gpus); ++i) {
      const MachineGpu& gpu = machine_.gpus[cluster.gpus[i]];
      const Point at = place(i, 0);
      gpu_x_[cluster.gpus[i]] = at.x + kGpuSize.x / 2;
      const Colour colour = gpu.state == GpuState::kLost ? kRed : gpu.state == GpuState::kWithheld ? kMuted : kBlue;
      body_.add(Box{at, kGpuSize, {colour}, gpu.name.empty() ? gpu.bus_id : gpu.name + ' ' + gpu.bus_id});
      body_.add(Label{at + kGpuSize * 0.5, fmt::format("GPU {}", cluster.gpus[i]), 14, Anchor::kMiddle, kPaper, true});
    }
    for (int i = 0; i < std::ssize(cluster.nics); ++i) {
      const MachineNic& nic = machine_.nics[cluster.nics[i]];
      const int row = i / cluster.columns();
      const Point at = place(i % cluster.columns(),
                             (cluster.gpus.empty() ? 0 : kGpuSize.y + kSpacing) + row * (kNicSize.y + kSpacing));
      const bool is_down = nic.up == false;
      body_.add(
          Box{at, kNicSize, {kPaper, is_down ? kRed : kAmber, 1.5, is_down}, nic.name + (is_down ? " (down)" : "")});
      body_.add(Label{at + kNicSize * 0.5, fitted(nic.name, kNicSize.x, 10), 10, Anchor::kMiddle});
    }
  }

  /// "NVLink x12", if all of these pairs have so many lanes.
  std::string name_links(const std::vector<GpuPair>& pairs) const {
    std::set<std::optional<int>> widths;
    for (const auto& [a, b] : pairs) widths.insert(machine_.path(a, b).nvlink_lanes);
    const std::optional<int> lanes = widths.size() == 1 ? *widths.begin() : std::nullopt;
    return link_name(machine_) + (lanes ? fmt::format(" x{}", *lanes) : "");
  }

  void draw_links() {
    const std::vector<GpuPair> links = machine_.uses_rocm ? machine_.xgmi_pairs() : machine_.nvlink_pairs();
    std::set<GpuPair> arcs(links.begin(), links.end());
    for (const std::vector<int>& island : machine_.islands()) {
      const std::vector<GpuPair> pairs = topology::pairs_of(island);
      const auto has_arc = [&](GpuPair pair) { return arcs.contains(pair); };
      if (island.size() <= kMaxArcsInIsland || !std::ranges::all_of(pairs, has_arc)) continue;
      for (const GpuPair& pair : pairs) arcs.erase(pair);
      draw_bar(island, name_links(pairs) + " between every pair");
    }
    for (const GpuPair& pair : arcs) draw_arc(pair);
  }

  void draw_bar(const std::vector<int>& island, const std::string& name) {
    links_height_ += kBarHeight + 2 * kSpacing;
    const auto [first, last] = std::ranges::minmax(island, {}, [&](int gpu) { return gpu_x_[gpu]; });
    for (const int gpu : island)
      body_.add(Polyline{{{gpu_x_[gpu], 2 * kSpacing}, {gpu_x_[gpu], -links_height_}}, pen(kBlue, 3)});
    const Box bar = {{gpu_x_[first] - 2 * kSpacing, -links_height_},
                     {gpu_x_[last] - gpu_x_[first] + 4 * kSpacing, kBarHeight},
                     {kPaper, kBlue, 2}};
    body_.add(bar);
    body_.add(Label{bar.corner + bar.size * 0.5, name, 12, Anchor::kMiddle, kBlue, true});
  }

  void draw_arc(GpuPair pair) {
    constexpr int kSegments = 24;
    const auto [left, right] = std::minmax(gpu_x_[pair.first], gpu_x_[pair.second]);
    // Longer arcs leave nearer the middle of a GPU, so that the arcs of one GPU do not cross.
    const double inset = kGpuSize.x * 0.4 * std::min(1.0, kGpuSize.x / (right - left));
    const double radius = (right - left) / 2 - inset;
    const double rise = 24 + std::min(radius * 0.5, 30 + radius * 0.3);
    const int lanes = machine_.path(pair.first, pair.second).nvlink_lanes.value_or(1);
    Polyline arc = {{},
                    pen(kBlue, std::clamp(1.5 * lanes, 1.5, 4.5)),
                    fmt::format("GPU {} to GPU {}: {}", pair.first, pair.second, name_links({pair}))};
    for (int i = 0; i <= kSegments; ++i) {
      const double angle = std::numbers::pi * i / kSegments;
      arc.points.push_back({(left + right) / 2 - radius * std::cos(angle), 2 * kSpacing - rise * std::sin(angle)});
    }
    body_.add(std::move(arc));
    links_height_ = std::max(links_height_, rise - kSpacing);
  }

  std::string summarise() const {
    if (machine_.gpus.size() < 2) return machine_.lists_every_gpu ? "No pair of GPUs" : "No pair of GPUs is known";
    const std::vector<GpuPair> pairs = topology::pairs_of(machine_.every_gpu());
    const auto link = [&](GpuPair pair) { return is_linked(machine_, pair); };
    const auto unknown = std::ranges::count(pairs, std::optional<bool>(), link);
    return fmt::format("{} is advertised between {} of {} pairs of GPUs{}", link_name(machine_),
                       std::ranges::count(pairs, std::optional(true), link), pairs.size(),
                       unknown > 0 ? fmt::format(", and unknown for {}", unknown) : "");
  }

  const Machine& machine_;
  std::map<NumaId, std::vector<Cluster>> nodes_;
  std::vector<double> gpu_x_;
  Drawing body_;  ///< Its origin is the top left corner of the first node. The links are above that.
  double links_height_ = 0;
};

}  // namespace

Drawing draw_machine(const Machine& machine) { return MachineDrawer(machine).draw(); }

}  // namespace rw::tool::topo
