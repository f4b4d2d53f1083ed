// A picture as plain data, so that each is drawn once for SVG, PNG and PDF. The origin is the top left corner. Every
// string is plain text: escaping is the back end's job.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace rw::tool::report {

using Colour = std::uint32_t;  ///< 0xRRGGBB

inline constexpr Colour kInk = 0x1F2933;
inline constexpr Colour kMuted = 0x616E7C;
inline constexpr Colour kFaint = 0xCBD2D9;
inline constexpr Colour kTint = 0xF0F3F6;
inline constexpr Colour kPaper = 0xFFFFFF;
inline constexpr Colour kBlue = 0x1F6FB2;
inline constexpr Colour kAmber = 0xF5A623;
inline constexpr Colour kRed = 0xC62828;

struct Point {
  double x = 0;
  double y = 0;

  Point operator+(Point other) const { return {x + other.x, y + other.y}; }
  Point operator-(Point other) const { return {x - other.x, y - other.y}; }
  Point operator*(double factor) const { return {x * factor, y * factor}; }
};

struct Paint {
  std::optional<Colour> fill = {};
  std::optional<Colour> stroke = {};
  double width = 1;
  bool is_dashed = false;
};

inline Paint pen(Colour colour, double width = 1, bool is_dashed = false) { return {{}, colour, width, is_dashed}; }

struct Box {
  Point corner;
  Point size;
  Paint paint;
  std::string tip = {};  ///< Shown under the pointer, where there is one.
};

/// Closed if it is filled.
struct Polyline {
  std::vector<Point> points;
  Paint paint;
  std::string tip = {};
};

struct Circle {
  Point centre;
  double radius = 0;
  Paint paint;
  std::string tip = {};
};

enum class Anchor : std::uint8_t { kStart, kMiddle, kEnd };

struct Label {
  /// How far the baseline lies below `at`, in units of `size`.
  static constexpr double kDrop = 0.35;

  Point at;  ///< Half way up the letters.
  std::string text;
  double size = 12;
  Anchor anchor = Anchor::kStart;
  Colour colour = kInk;
  bool is_bold = false;
  double degrees = 0;  ///< Clockwise, about `at`.
};

using Primitive = std::variant<Box, Polyline, Circle, Label>;

struct Drawing {
  std::string title;  ///< The alternative text.
  Point size;
  std::vector<Primitive> shapes = {};  ///< From back to front.

  void add(Primitive shape) { shapes.push_back(std::move(shape)); }

  /// Adds the shapes of `part`, scaled, with its origin at `at`.
  void place(const Drawing& part, Point at, double scale = 1);
};

/// Room enough for `text` in the usual sans-serif fonts, since the reader's own is not known.
double room_for(std::string_view text, double size);

/// A host's name for a picture: if it is long, without its domain, and then without its middle.
std::string short_name(std::string_view host);

/// A complete SVG file, which can also stand inside an HTML page.
std::string render_svg(const Drawing& drawing);

}  // namespace rw::tool::report
