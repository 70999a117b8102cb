#include "cpu/Program.h"

namespace weft::runtime::cpu {

Program::Program(const Model &model, const format::Variant &variant, const Addresses &addresses)
    : scratch(addresses.scratch), scratchStride(addresses.scratchStride) {
  auto resolve = [&](const format::Argument &argument) -> void * {
    switch (argument.space()) {
    case format::Space::Weight:
      return const_cast<uint8_t *>(model.getBundle().getBlob(argument.index()).data()) +
             argument.value();
    case format::Space::Workspace:
      return addresses.workspace + argument.value();
    case format::Space::Status:
      return addresses.status;
    default:
      size_t firstPort =
          argument.space() == format::Space::Output ? model.getInfo().bundle->input_count : 0;
      portUses.push_back({arguments.size(), firstPort + argument.index(), argument.value()});
      return nullptr;
    }
  };
  for (const format::Step *step : *variant.steps()) {
    const format::Call &call = *step->work_as_Call();
    calls.push_back(
        {model.getCode().getKernel(call), arguments.size(), call.ticks(), call.tasks()});
    for (const format::Argument *argument : *call.arguments())
      arguments.push_back(resolve(*argument));
  }
}

void Program::setPorts(std::span<std::byte *const> addresses) {
  for (const PortUse &use : portUses)
    arguments[use.argument] = addresses[use.port] + use.offsetBytes;
}

void Program::runCall(size_t index, ThreadPool &pool) const {
  const Call &call = calls[index];
  for (uint32_t tick = 0; tick < call.ticks; ++tick) {
    // All by value, so that a worker finds them in the cache line that tells it of the tick.
    auto body = [kernel = call.kernel, arguments = arguments.data() + call.firstArgument, tick,
                 scratch = scratch, stride = scratchStride](uint32_t task, uint32_t thread) {
      kernel(arguments, tick, task, scratch + thread * stride);
    };
    // Every tick reads the same weights. Going to and fro starts on those still in the cache.
    using enum ThreadPool::Order;
    pool.run(call.tasks, body, tick % 2 == 0 ? Ascending : Descending);
  }
}

} // namespace weft::runtime::cpu
