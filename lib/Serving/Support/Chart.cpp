#include "lib/Serving/Support/Chart.h"

#include <algorithm>
#include <cmath>
#include <format>

namespace weft::serving {
namespace {

constexpr double kLeft = 64, kRight = 544, kTop = 44, kBottom = 344, kWidth = 660, kHeight = 392;
constexpr const char *kColours[] = {"#1f5fbf", "#d9480f", "#2b8a3e", "#862e9c", "#5c636a"};

/// Ticks at multiples of 1, 2 or 5 times a power of ten, which reach both ends.
struct Axis {
  Axis(double low, double high) {
    double least = (high > low ? high - low : std::max(high, 1.0)) / 6;
    double power = std::pow(10, std::floor(std::log10(least)));
    for (int digit : {10, 5, 2, 1})
      if (digit * power >= least)
        step = digit * power;
    first = std::floor(low / step) * step;
    steps = static_cast<int>((high - first) / step) + 1;
  }

  double getShare(double value) const { return (value - first) / (steps * step); }

  double first = 0, step = 1;
  int steps = 1;
};

std::string drawText(double x, double y, std::string_view text, std::string_view attributes = "") {
  std::string escaped;
  for (char c : text)
    escaped += c == '<' || c == '>' || c == '&' ? std::format("&#{:d};", c) : std::string(1, c);
  return std::format("<text x='{:.0f}' y='{:.0f}' {}>{}</text>\n", x, y, attributes, escaped);
}

std::string drawDot(double x, double y, std::string_view colour) {
  return std::format("<circle cx='{:.1f}' cy='{:.1f}' r='3' fill='{}'/>\n", x, y, colour);
}

} // namespace

std::string Chart::drawSvg() const {
  double left = INFINITY, right = 0, top = 0;
  for (const Curve &curve : curves)
    for (auto [x, y] : curve.points) {
      left = std::min(left, x);
      right = std::max(right, x);
      top = std::max(top, y);
    }
  Axis columns(std::min(left, right), right), rows(0, top);
  auto placeX = [&](double x) { return std::lerp(kLeft, kRight, columns.getShare(x)); };
  auto placeY = [&](double y) { return std::lerp(kBottom, kTop, rows.getShare(y)); };

  constexpr std::string_view kCentred = "text-anchor='middle'";
  std::string svg = std::format("<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' "
                                "style='font:12px sans-serif'>\n"
                                "<rect width='100%' height='100%' fill='white'/>\n",
                                kWidth, kHeight);
  svg += drawText(kLeft, kTop - 20, title, "font-weight='bold'");
  svg += drawText((kLeft + kRight) / 2, kBottom + 36, across, kCentred);
  svg += drawText(-(kTop + kBottom) / 2, 18, up, "text-anchor='middle' transform='rotate(-90)'");
  for (int tick = 0; tick <= rows.steps; ++tick) {
    double value = tick * rows.step, y = placeY(value);
    svg += std::format("<path d='M{} {:.1f}H{}' stroke='#e3e7ed'/>\n", kLeft, y, kRight);
    svg += drawText(kLeft - 6, y + 4, std::format("{:g}", value), "text-anchor='end'");
  }
  for (int tick = 0; tick <= columns.steps; ++tick) {
    double value = columns.first + tick * columns.step;
    svg += drawText(placeX(value), kBottom + 18, std::format("{:g}", value), kCentred);
  }
  for (size_t index = 0; index < curves.size(); ++index) {
    const char *colour = kColours[index % std::size(kColours)];
    std::string line;
    for (auto [x, y] : curves[index].points) {
      line += std::format("{:.1f},{:.1f} ", placeX(x), placeY(y));
      svg += drawDot(placeX(x), placeY(y), colour);
    }
    svg += std::format("<polyline points='{}' fill='none' stroke='{}'/>\n", line, colour);
    double y = kTop + 20.0 * index;
    svg += drawDot(kRight + 20, y, colour) + drawText(kRight + 30, y + 4, curves[index].name);
  }
  return svg + "</svg>\n";
}

} // namespace weft::serving
