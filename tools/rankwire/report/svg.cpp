#include <fmt/format.h>

#include <array>

#include "rankwire/files/printable.hpp"
#include "rankwire/report/drawing.hpp"

namespace rw::tool::report {
namespace {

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
