#include "Sizes.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/InterleavedRange.h"

using llvm::ArrayRef;
using llvm::StringRef;

namespace weft::importer {

std::vector<std::string> getSymbols(const GraphDef &graph) {
  llvm::SetVector<StringRef> symbols;
  for (const DeclaredPort &input : graph.inputs)
    if (input.axes && !graph.initializers.contains(input.name))
      for (const DeclaredPort::Axis &axis : *input.axes)
        if (!axis.symbol.empty())
          symbols.insert(axis.symbol);
  return {symbols.begin(), symbols.end()};
}

/// What `--dim` calls an open axis: its symbol, or without one `x[0]`. A fixed axis has no name.
static std::string nameAxis(const DeclaredPort &input, size_t index) {
  const DeclaredPort::Axis &axis = (*input.axes)[index];
  bool isUnnamed = axis.symbol.empty() && !axis.size;
  return isUnnamed ? input.name + "[" + std::to_string(index) + "]" : axis.symbol;
}

static bool hasAxis(const GraphDef &graph, StringRef name) {
  for (const DeclaredPort &input : graph.inputs)
    if (input.axes && !graph.initializers.contains(input.name))
      for (size_t index = 0; index < input.axes->size(); ++index)
        if (!name.empty() && nameAxis(input, index) == name)
          return true;
  return false;
}

static std::string formatNames(ArrayRef<std::string> names) {
  return names.empty() ? "none" : llvm::join(llvm::map_to_vector(names, quote), ", ");
}

static std::string formatDimFlag(const std::string &symbol, int64_t size) {
  return "--dim " + quoteForShell(symbol + "=" + std::to_string(size));
}

static std::string formatShapeFlag(const std::string &input, ShapeRef shape) {
  return "--shape " + quoteForShell(input + "=" + llvm::interleaved(shape, "x").str());
}

/// The input called `name`. One that has an initializer is found only if `mayBeWeight`.
static const DeclaredPort &findInput(const GraphDef &graph, const std::string &name,
                                     bool mayBeWeight, const std::string &flag) {
  std::vector<std::string> names;
  for (const DeclaredPort &input : graph.inputs) {
    bool isWeight = graph.initializers.contains(input.name);
    if (input.name == name && (mayBeWeight || !isWeight))
      return input;
    if (!isWeight)
      names.push_back(input.name);
  }
  refuse(flag, " names no input; the model has ", formatNames(names));
}

Sizes::Sizes(const GraphDef &graph, const ImportOptions &options) {
  for (const auto &[symbol, size] : options.dims) {
    std::string flag = formatDimFlag(symbol, size);
    if (!hasAxis(graph, symbol))
      refuse(flag, " names no symbolic size; the model has ", formatNames(getSymbols(graph)));
    about(flag, [&] { return countElements(size); });
    symbols[symbol] = {size, flag};
  }
  for (const auto &[name, shape] : options.shapes) {
    std::string flag = formatShapeFlag(name, shape);
    bindShape(findInput(graph, name, /*mayBeWeight=*/false, flag), shape, flag);
  }
  for (const auto &[name, tensor] : options.constants) {
    std::string flag = "--constant " + quoteForShell(name);
    const DeclaredPort &input = findInput(graph, name, /*mayBeWeight=*/true, flag);
    std::optional<OnnxType> type = getOnnxType(tensor.getElementType());
    // A signless integer may be of either sign.
    if (!type || !input.type ||
        (type != input.type &&
         tensor.getElementType() != getMlirType(*input.type, tensor.getType().getContext())))
      refuse(flag, " holds ", type ? getName(*type) : "another type", ", but the input is ",
             input.formatType());
    bindShape(input, tensor.getShape(), flag + ", of shape " + formatList(tensor.getShape()) + ",");
  }
}

void Sizes::bindShape(const DeclaredPort &input, ShapeRef shape, const std::string &origin) {
  about(origin, [&] { return countElements(shape); });
  if (shapes.try_emplace(input.name, shape).first->second != Shape(shape))
    refuse(origin, " contradicts ", formatShapeFlag(input.name, shapes[input.name]));
  if (!input.axes)
    return;
  auto allows = [](const DeclaredPort::Axis &axis, int64_t size) {
    return axis.size.value_or(size) == size;
  };
  if (!llvm::all_of_zip(*input.axes, shape, allows))
    refuse(origin, " contradicts the model, where ", quote(input.name), " is ", input.formatType(),
           "; only symbolic sizes can be chosen, so export the model again for any other");
  for (auto [index, size] : llvm::enumerate(shape)) {
    std::string symbol = nameAxis(input, index);
    if (symbol.empty())
      continue;
    const Binding &first = symbols.try_emplace(symbol, Binding{size, origin}).first->second;
    if (first.size != size)
      refuse(origin, " makes ", quote(symbol), " ", size, ", but ", first.origin, " makes it ",
             first.size);
  }
}

std::vector<Port> Sizes::fixInputs(ArrayRef<const DeclaredPort *> inputs) const {
  std::vector<Port> ports;
  std::string open;
  std::vector<std::string> flags;
  auto suggest = [&](const std::string &flag) {
    if (!llvm::is_contained(flags, flag))
      flags.push_back(flag);
  };
  for (const DeclaredPort *input : inputs) {
    if (!input->type)
      refuse("the input ", quote(input->name), " has the type ", input->typeName,
             ", but Weft takes only tensors of bool, integers and floats");
    Port &port = ports.emplace_back(Port{input->name, *input->type});
    bool isGiven = shapes.contains(input->name);
    bool needsShape = !input->axes && !isGiven;
    std::vector<std::string> unbound;
    // An open size counts as 1 for now, to make a flag that can be pasted.
    for (const DeclaredPort::Axis &axis : input->axes.value_or(std::vector<DeclaredPort::Axis>())) {
      auto bound = symbols.find(nameAxis(*input, port.shape.size()));
      port.symbols.push_back(axis.symbol);
      port.shape.push_back(bound != symbols.end() ? bound->second.size : axis.size.value_or(1));
      if (isGiven || axis.size || bound != symbols.end())
        continue;
      needsShape |= axis.symbol.empty();
      unbound.push_back(axis.symbol);
    }
    if (isGiven) {
      port.shape = ShapeRef(shapes.at(input->name));
      port.symbols.resize(port.shape.size());
    } else if (needsShape) {
      suggest(input->axes ? formatShapeFlag(input->name, port.shape)
                          : "--shape " + quoteForShell(input->name + "=SIZExSIZE"));
    } else {
      for (const std::string &symbol : unbound)
        suggest(formatDimFlag(symbol, 1));
    }
    if (needsShape || !unbound.empty())
      open += "\n  " + input->name + ": " + input->formatType();
  }
  if (!flags.empty())
    refuse("these inputs have sizes that are not fixed:", open,
           "\nfix them, with the sizes you need in place of 1: ", llvm::join(flags, " "));
  return ports;
}

std::vector<std::string> Sizes::getOutputSymbols(const DeclaredPort &output, ShapeRef shape) const {
  std::vector<std::string> names(shape.size());
  if (!output.axes || output.axes->size() != shape.size())
    return names;
  // Exporters sometimes give an output an input's symbol for a size that differs from it.
  for (auto [name, axis, size] : llvm::zip_equal(names, *output.axes, shape))
    if (auto bound = symbols.find(axis.symbol);
        bound == symbols.end() || bound->second.size == size)
      name = axis.symbol;
  return names;
}

} // namespace weft::importer
