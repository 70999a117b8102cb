// A table's worth of small models, each with the values that it gives or the refusal that it gets.
#pragma once

#include "Fixture.h"

namespace weft {

struct Case {
  std::string name;
  /// The body of a graph from `x` to `y`.
  std::string body;
  std::string inputType;
  Values input;
  /// Or else a part of the refusal.
  Values expected;
  std::string refusal;
  int opset = 21;
};

inline Case gives(std::string name, std::string body, std::string type, Values input,
                  Values expected, int opset = 21) {
  return {std::move(name),
          std::move(body),
          std::move(type),
          std::move(input),
          std::move(expected),
          "",
          opset};
}

inline Case refuses(std::string name, std::string body, std::string type, std::string refusal,
                    int opset = 21) {
  return {std::move(name), std::move(body), std::move(type), {}, {}, std::move(refusal), opset};
}

class OperatorTest : public ImportFixture, public testing::WithParamInterface<Case> {};

inline std::string getCaseName(const testing::TestParamInfo<Case> &info) { return info.param.name; }

} // namespace weft
