#include "rankwire/report/drawing.hpp"

#include <fmt/format.h>

#include <array>

#include "rankwire/files/printable.hpp"

namespace rw::tool::report {
namespace {

struct Mover {
  Point origin;
  double scale;

  void move(Point& point) const { point = origin + point * scale; }

  void operator()(Box& box) const {
    move(box.corner);
    box.size = box.size * scale;
    box.paint.width *= scale;
  }
  void operator()(Polyline& line) const {
    for (Point& point : line.points) move(point);
    line.paint.width *= scale;
  }
  void operator()(Circle& circle) const {
    move(circle.centre);
    circle.radius *= scale;
    circle.paint.width *= scale;
  }
  void operator()(Label& label) const {
    move(label.at);
    label.size *= scale;
  }
};

std::string attributes(const Paint& paint) {
  std::string text = paint.fill ? fmt::format(R"( fill="#{:06x}")", *paint.fill) : R"( fill="none")";
  if (paint.stroke) text += fmt::format(R"( stroke="#{:06x}" stroke-width="{:.3g}")", *paint.stroke, paint.width);
  if (paint.is_dashed) text += fmt::format(R"( stroke-dasharray="{:.3g}")", 3 * paint.width);
  return text;
}

std::string element(const char* name, const std::string& geometry, const Paint& paint, const std::string& tip) {
  if (tip.empty()) return fmt::format("<{} {}{}/>\n", name, geometry, attributes(paint));
  return fmt::format("<{0} {1}{2}><title>{3}</title></{0}>\n", name, geometry, attributes(paint),
                     files::escape_xml(tip));
}

struct Svg {
  std::string operator()(const Box& box) const {
    return element("rect",
                   fmt::format(R"(x="{:.5g}" y="{:.5g}" width="{:.5g}" height="{:.5g}")", box.corner.x, box.corner.y,
                               box.size.x, box.size.y),
                   box.paint, box.tip);
  }
  std::string operator()(const Polyline& line) const {
    std::string points;
    for (const Point& point : line.points) points += fmt::format("{:.5g},{:.5g} ", point.x, point.y);
    return element(line.paint.fill ? "polygon" : "polyline", "points=\"" + points + '"', line.paint, line.tip);
  }
  std::string operator()(const Circle& circle) const {
    return element(
        "circle", fmt::format(R"(cx="{:.5g}" cy="{:.5g}" r="{:.3g}")", circle.centre.x, circle.centre.y, circle.radius),
        circle.paint, circle.tip);
  }
  std::string operator()(const Label& label) const {
    constexpr std::array kAnchors = {"", R"( text-anchor="middle")", R"( text-anchor="end")"};
    const auto [x, y] = label.at;
    const std::string turn =
        label.degrees == 0 ? "" : fmt::format(" transform=\"rotate({:.4g} {:.5g} {:.5g})\"", label.degrees, x, y);
    return fmt::format(R"(<text x="{:.5g}" y="{:.5g}" font-size="{:.3g}" fill="#{:06x}"{}{}{}>{}</text>)"
                       "\n",
                       x, y + Label::kDrop * label.size, label.size, label.colour,
                       kAnchors.at(static_cast<std::size_t>(label.anchor)),
                       label.is_bold ? R"( font-weight="bold")" : "", turn, files::escape_xml(label.text));
  }
};

}  // namespace

void Drawing::place(const Drawing& part, Point at, double scale) {
  for (const Primitive& shape : part.shapes) std::visit(Mover{at, scale}, shapes.emplace_back(shape));
}

double room_for(std::string_view text, double size) {
  const std::string shown = files::printable(text);
  double ems = 0;
  for (const std::string_view character : files::characters_of(shown))
    ems += files::width_of(character) > 1 || character == "…" ? 1 : 0.62;
  return ems * size;
}

std::string short_name(std::string_view host) {
  constexpr std::size_t kEnd = 10;
  std::string name = files::printable(host);
  if (files::characters_of(name).size() > 2 * kEnd) name.resize(std::min(name.size(), name.find('.', 1)));
  const std::vector<std::string_view> characters = files::characters_of(name);
  if (characters.size() <= 2 * kEnd + 1) return name;
  return name.substr(0, characters[kEnd].data() - name.data()) + "…" + characters[characters.size() - kEnd].data();
}

std::string render_svg(const Drawing& drawing) {
  std::string text = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:.0f}" height="{1:.0f}" viewBox="0 0 {0:.0f} {1:.0f}" )"
      R"(font-family="sans-serif" role="img" aria-label="{2}">)"
      "\n",
      drawing.size.x, drawing.size.y, files::escape_xml(drawing.title));
  text += Svg()(Box{{}, drawing.size, {kPaper}});
  for (const Primitive& shape : drawing.shapes) text += std::visit(Svg(), shape);
  return text + "</svg>\n";
}

}  // namespace rw::tool::report
