// Measures the cost model's constants on a card, and prints them as JSON beside the compiler's.

#include "Loader.h"
#include "Measurements.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace llvm;
using namespace weft;

static void printConstants(const char *device) {
  runtime::cuda::Card card = runtime::findCard(device);
  const Target *target = findTarget("sm_" + std::to_string(card.info.architecture));
  if (!target)
    target = findTarget("portable");
  std::vector<bench::Constant> constants = bench::measureConstants(card, *target);

  json::Array list;
  for (auto [name, assumed, measured] : constants)
    list.push_back(json::Object{{"name", name}, {"assumed", assumed}, {"measured", measured}});
  outs() << formatv("{0:2}\n", json::Value(json::Object{{"target", target->name},
                                                        {"constants", std::move(list)}}));
}

int main(int argc, char **argv) {
  if (argc != 2 || argv[1][0] == '-') {
    errs() << "usage: weft-constants cuda[:N]|emulator[:N]\n";
    return 2;
  }
  try {
    printConstants(argv[1]);
    return 0;
  } catch (const runtime::Error &error) {
    errs() << "error: " << error.what() << '\n';
    return 1;
  }
}
