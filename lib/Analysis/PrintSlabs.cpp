// Shows, as remarks, the slabs in which each stage can follow each stage that it reads.

#include "mlir/Pass/Pass.h"
#include "weft/Analysis/Parts.h"
#include "weft/Analysis/Passes.h"
#include "weft/Analysis/Slabs.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace weft {
namespace {

bool readsFrom(plan::StageOp consumer, plan::StageOp producer) {
  return llvm::any_of(consumer.getLoads(), [&](te::ReadOp read) {
    return llvm::any_of(producer.getStores(),
                        [&](plan::StoreOp store) { return mayRead(read, store); });
  });
}

/// Gives, for each axis of the producer, the most slabs that the consumer follows.
void describe(plan::StageOp consumer, plan::StageOp producer, size_t number) {
  MLIRContext *context = consumer.getContext();
  llvm::MapVector<unsigned, std::pair<Slabbing, Slabbing>> finest;
  for (Slabbing slabbing : getSlabbings(producer))
    if (std::optional<Slabbing> following = findFollowing(consumer, producer, slabbing);
        following && slabbing.count > finest.lookup(slabbing.axis).first.count)
      finest[slabbing.axis] = {slabbing, *following};

  std::string text;
  llvm::raw_string_ostream stream(text);
  stream << "of stage " << number << ", " << (finest.empty() ? "may need every tile" : "");
  llvm::interleave(
      llvm::make_second_range(finest), stream,
      [&](const auto &pair) {
        stream << "slab " << pair.second.getSlab(context) << " needs only slab "
               << pair.first.getSlab(context);
      },
      "; ");
  emitRemark(consumer.getLoc(), text);
}

struct PrintSlabsPass : PassWrapper<PrintSlabsPass, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PrintSlabsPass)

  StringRef getArgument() const override { return "print-slabs"; }
  StringRef getDescription() const override {
    return "Remark on which tiles of its producers each tile of a stage needs";
  }

  void runOnOperation() override {
    getOperation()->walk([](plan::ProgramOp program) {
      SmallVector<plan::StageOp> earlier;
      program.walk([&](plan::StageOp consumer) {
        for (auto [number, producer] : llvm::enumerate(earlier))
          if (readsFrom(consumer, producer))
            describe(consumer, producer, number);
        earlier.push_back(consumer);
      });
    });
    markAllAnalysesPreserved();
  }
};

} // namespace

void registerPrintSlabsPass() { PassRegistration<PrintSlabsPass>(); }

} // namespace weft
