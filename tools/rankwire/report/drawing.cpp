#include "rankwire/report/drawing.hpp"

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
  if (name.size() > 2 * kEnd) name.resize(std::min(name.size(), name.find('.', 1)));
  const std::vector<std::string_view> characters = files::characters_of(name);
  if (characters.size() <= 2 * kEnd + 1) return name;
  return name.substr(0, characters[kEnd].data() - name.data()) + "…" + characters[characters.size() - kEnd].data();
}

}  // namespace rw::tool::report
