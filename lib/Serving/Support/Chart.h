#pragma once

#include <string>
#include <vector>

namespace weft::serving {

/// Curves through marked points, with a legend. The vertical axis starts at 0.
struct Chart {
  struct Point {
    double x, y;
  };
  struct Curve {
    std::string name;
    std::vector<Point> points;
  };

  std::string drawSvg() const;

  std::string title, across, up;
  std::vector<Curve> curves;
};

} // namespace weft::serving
